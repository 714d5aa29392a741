"""The audio encoder's frozen part: a pretrained speech model's first layers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock

import numpy as np
import torch
from scipy.ndimage import binary_opening
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.clock import FRAME_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.hub import download
from erf_tfd.media.blocks import Block, Stream
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from erf_tfd.model.encoders import transients
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.settings import BackboneSettings

# A step reads 400 samples and advances by 320. This padding centres it on its own 20 ms.
PADDING_SAMPLES = 40
SHORTEST_FRAMES = 5
SILENCE = 3 / 2**15
"""Anything quieter is the dither of 16-bit sound."""

_loading = Lock()


class SpeechBackbone(Encoder):
    """Frozen, and loaded on first use. Its weights are the hub's and never enter a model folder."""

    modality = "audio"
    steps_per_frame = 2

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__(settings)
        self.settings = settings
        self.window_frames, self.context_frames = settings.window_frames, settings.context_frames
        config = download(settings.repository, "config.json", settings.revision)
        self.width = json.loads(config.read_bytes())["hidden_size"] + transients.WIDTH

    def open(self, source: Source) -> Stream:
        return Sound(source)

    def evidence(self, window: Block) -> np.ndarray:
        """Digital silence is no evidence, once it outlasts a gated pause or is all there is."""
        silent = np.ptp(window.values, axis=1) < SILENCE
        nothing = silent.all() or len(window) < SHORTEST_FRAMES
        return window.present & ~(binary_opening(silent, np.ones(FRAME_RATE_HZ)) | nothing)

    def pretrained(self) -> nn.Module:
        with _loading:
            return _load(self.settings, self.device)

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        # One window at a time: the first convolution normalises over time, so padding would count.
        samples = values.flatten()
        samples = (samples - samples.mean()) / (samples.std() + 1e-7)
        padded = F.pad(samples, (PADDING_SAMPLES, PADDING_SAMPLES))
        speech = self.pretrained()(padded[None]).last_hidden_state[0]
        sudden = transients.measure_transients(samples, SAMPLES_PER_FRAME // self.steps_per_frame)
        return torch.cat([speech, sudden], dim=-1)


class _FullPrecision(nn.Module):
    """Samples rounded to bf16 are as noisy as 8-bit sound, and move the features by 5%."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, samples: Tensor) -> Tensor:
        with torch.autocast(samples.device.type, enabled=False):
            return self.layer(samples)


@cache
def _load(settings: BackboneSettings, device: torch.device) -> nn.Module:
    from transformers import AutoModel  # Slow to import, and a cached run never needs it.

    folder = download(settings.repository, "model.safetensors", settings.revision).parent
    with _quiet_transformers():
        model = AutoModel.from_pretrained(folder, num_hidden_layers=settings.n_layers)
    # Weight normalisation would otherwise be worked out again for every window.
    nn.utils.parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")
    convolutions = model.feature_extractor.conv_layers
    convolutions[0] = _FullPrecision(convolutions[0])
    return model.requires_grad_(False).eval().to(device)


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """It would report the layers that are left out on purpose as a fault."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
