"""The audio encoder of `base`: the first layers of a pretrained speech model, made narrow."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from threading import Lock

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.features import Features
from erf_tfd.hardware import fast_precision
from erf_tfd.hub import download
from erf_tfd.media.blocks import Block, Stream
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.settings import BackboneSettings, SpeechEncoderSettings

# A step reads 400 samples and advances by 320. This padding centres it on its own 20 ms.
PADDING_SAMPLES = 40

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
        self.width = json.loads(config.read_bytes())["hidden_size"]

    def open(self, source: Source) -> Stream:
        return Sound(source)

    def pretrained(self) -> nn.Module:
        with _loading:
            return _load(self.settings, self.device)

    def encode(self, window: Block) -> Tensor:
        # One window at a time: the first convolution normalises over time, so padding would count.
        samples = torch.from_numpy(window.values).to(self.device).flatten()
        samples = (samples - samples.mean()) / (samples.std() + 1e-7)
        padded = F.pad(samples, (PADDING_SAMPLES, PADDING_SAMPLES))
        return self.pretrained()(padded[None]).last_hidden_state[0]


class SpeechEncoder(Encoder):
    """A trained adapter, step by step, leaves an eighth of the backbone's width to be cached."""

    modality = "audio"
    steps_per_frame = SpeechBackbone.steps_per_frame

    def __init__(self, settings: SpeechEncoderSettings) -> None:
        super().__init__(settings)
        self.backbone, self.width = SpeechBackbone(settings.backbone), settings.width
        self.window_frames = self.backbone.window_frames
        self.context_frames = self.backbone.context_frames
        self.adapter = nn.Sequential(
            nn.BatchNorm1d(self.backbone.width, affine=False),
            nn.Dropout(0.2),
            nn.Linear(self.backbone.width, settings.hidden_width),
            nn.GELU(),
            nn.Linear(settings.hidden_width, self.width),
            nn.BatchNorm1d(self.width),
        )

    def open(self, source: Source) -> Stream:
        return self.backbone.open(source)

    def encode(self, window: Block) -> Tensor:
        # Rounded as the cache rounds, because training adapts the backbone's cached output.
        return self.adapter(self.backbone.encode(window).half().float())

    def adapt(self, wide: Features) -> Features:
        """What `extract` would give, from the backbone's cached features."""
        with torch.inference_mode(), fast_precision(self.device):
            narrow = self.adapter(torch.from_numpy(wide.values).to(self.device).float())
        return replace(wide, values=narrow.half().cpu().numpy())

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        """The backbone's output [clips, steps, wide] to [clips, steps, width]."""
        narrow = self.adapter(wide[present].float())
        return narrow.new_zeros(*present.shape, self.width).index_put((present,), narrow)


@cache
def _load(settings: BackboneSettings, device: torch.device) -> nn.Module:
    from transformers import AutoModel  # Slow to import, and a cached run never needs it.

    folder = download(settings.repository, "model.safetensors", settings.revision).parent
    with _quiet_transformers():
        model = AutoModel.from_pretrained(folder, num_hidden_layers=settings.n_layers)
    # Weight normalisation would otherwise be worked out again for every window.
    nn.utils.parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")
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
