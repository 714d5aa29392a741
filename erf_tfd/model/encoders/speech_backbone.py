"""A pretrained speech model's first layers: wav2vec2, WavLM or HuBERT."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.core.clock import SAMPLES_PER_FRAME
from erf_tfd.errors import UsageError
from erf_tfd.model.encoders import transients
from erf_tfd.model.encoders.backbones import Pretrained, SoundBackbone
from erf_tfd.model.encoders.speech_convolutions import (
    PADDING_SAMPLES,
    STEP_SAMPLES,
    ByFourier,
    fast_convolutions,
)
from erf_tfd.settings.schema import SpeechBackboneSettings
from erf_tfd.storage.hub import WEIGHTS_FILES, absolute_if_local, locate_pinned

MODEL_TYPES = ("wav2vec2", "wavlm", "hubert")
TRAINING_ONLY_KEYS = {"masked_spec_embed"}


class SpeechBackbone(SoundBackbone, Pretrained):
    steps_per_frame = SAMPLES_PER_FRAME // STEP_SAMPLES

    def __init__(self, settings: SpeechBackboneSettings) -> None:
        name = absolute_if_local(settings.repository)
        weights, revision = locate_pinned(name, WEIGHTS_FILES, settings.revision)
        folder = weights.parent
        commit = revision if Path(name) != folder else None
        config = _read_json(name, "config.json", commit)
        if config.get("model_type") not in MODEL_TYPES:
            raise UsageError(f"{name} is none of {', '.join(MODEL_TYPES)}")
        if math.prod(config["conv_stride"]) != STEP_SAMPLES:
            raise UsageError(f"{name} does not give 50 steps a second")
        if settings.n_layers > config["num_hidden_layers"]:
            raise UsageError(f"{name} has only {config['num_hidden_layers']} layers")
        normalise = _normalises(name, commit) if settings.normalise is None else settings.normalise
        pins = {"repository": name, "revision": revision, "normalise": normalise}
        super().__init__(settings.model_copy(update=pins))
        self.window_frames, self.context_frames = settings.window_frames, settings.context_frames
        self._folder = folder
        self._n_outputs = min(settings.n_output_layers, settings.n_layers)
        self.width = self._n_outputs * config["hidden_size"] + transients.WIDTH

    def load(self) -> nn.Module:
        model = self.load_unchanged()
        model.encoder.pos_conv_embed.conv = ByFourier(model.encoder.pos_conv_embed.conv)
        model.feature_extractor = fast_convolutions(model.feature_extractor)
        return model

    def load_unchanged(self) -> Any:
        # Slow to import, and a cached run never needs it.
        from transformers import AutoConfig, AutoModel

        with _quiet_transformers():
            config = AutoConfig.from_pretrained(self._folder)
            config.update({"num_hidden_layers": self.settings.n_layers, "add_adapter": False})
            model, report = AutoModel.from_pretrained(
                self._folder,
                config=config,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
        unread = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
        if unread := unread - TRAINING_ONLY_KEYS:
            raise UsageError(
                f"the weights of {self.settings.repository} do not fit its config.json: "
                f"{len(unread)} are missing or of another shape, such as {min(unread)}"
            )
        return model

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        # One window at a time: the first convolution normalises over time, so padding would count.
        samples = values.flatten()
        samples = (samples - samples.mean()) / (samples.std() + 1e-7)
        heard = samples if self.settings.normalise else values.flatten()
        padded = F.pad(heard, (PADDING_SAMPLES, PADDING_SAMPLES))
        output = self.pretrained()(padded[None], output_hidden_states=True)
        earlier = output.hidden_states[-self._n_outputs : -1]
        speech = torch.cat([*earlier, output.last_hidden_state], dim=-1)[0]
        return torch.cat([speech, transients.measure_transients(samples, STEP_SAMPLES)], dim=-1)


def _read_json(repository: str, name: str, commit: str | None) -> dict[str, Any]:
    return json.loads(locate_pinned(repository, [name], commit)[0].read_bytes())


def _normalises(repository: str, commit: str | None) -> bool:
    """Whether a model was trained on normalised sound. As in transformers, the default is yes."""
    try:
        return _read_json(repository, "preprocessor_config.json", commit).get("do_normalize", True)
    except UsageError:
        return True


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Silence transformers, which would report the layers left out on purpose as a fault."""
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
