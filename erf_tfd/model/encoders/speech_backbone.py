"""A pretrained speech model's first layers: wav2vec2, WavLM or HuBERT."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.clock import SAMPLES_PER_FRAME
from erf_tfd.errors import UsageError
from erf_tfd.hub import WEIGHTS_FILES, anchor, locate_pinned
from erf_tfd.model.encoders import transients
from erf_tfd.model.encoders.backbones import Pretrained, SoundBackbone
from erf_tfd.model.encoders.speech_convolutions import (
    REACH_SAMPLES,
    STEP_SAMPLES,
    ByFourier,
    faster,
)
from erf_tfd.settings import SpeechBackboneSettings

MODEL_TYPES = ("wav2vec2", "wavlm", "hubert")
PADDING_SAMPLES = (REACH_SAMPLES - STEP_SAMPLES) // 2
"""It centres each step on its own 20 ms."""


class SpeechBackbone(SoundBackbone, Pretrained):
    steps_per_frame = SAMPLES_PER_FRAME // STEP_SAMPLES

    def __init__(self, settings: SpeechBackboneSettings) -> None:
        name = anchor(settings.repository)
        weights, revision = locate_pinned(name, WEIGHTS_FILES, settings.revision)
        super().__init__(settings.model_copy(update={"repository": name, "revision": revision}))
        self.window_frames, self.context_frames = settings.window_frames, settings.context_frames
        self._folder = weights.parent
        on_hub = Path(name) != self._folder
        path, _ = locate_pinned(name, ["config.json"], revision if on_hub else None)
        config = json.loads(path.read_bytes())
        if config.get("model_type") not in MODEL_TYPES:
            raise UsageError(f"{name} is none of {', '.join(MODEL_TYPES)}")
        if math.prod(config["conv_stride"]) != STEP_SAMPLES:
            raise UsageError(f"{name} does not give 50 steps a second")
        if settings.n_layers > config["num_hidden_layers"]:
            raise UsageError(f"{name} has only {config['num_hidden_layers']} layers")
        self.width = config["hidden_size"] + transients.WIDTH

    def load(self) -> nn.Module:
        # Slow to import, and a cached run never needs it.
        from transformers import AutoConfig, AutoModel

        with _quiet_transformers():
            config = AutoConfig.from_pretrained(self._folder)
            config.update({"num_hidden_layers": self.settings.n_layers, "add_adapter": False})
            model = AutoModel.from_pretrained(self._folder, config=config, dtype=torch.float32)
        model.encoder.pos_conv_embed.conv = ByFourier(model.encoder.pos_conv_embed.conv)
        model.feature_extractor = faster(model.feature_extractor)
        return model

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        # One window at a time: the first convolution normalises over time, so padding would count.
        samples = values.flatten()
        samples = (samples - samples.mean()) / (samples.std() + 1e-7)
        padded = F.pad(samples, (PADDING_SAMPLES, PADDING_SAMPLES))
        speech = self.pretrained()(padded[None]).last_hidden_state[0]
        return torch.cat([speech, transients.measure_transients(samples, STEP_SAMPLES)], dim=-1)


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
