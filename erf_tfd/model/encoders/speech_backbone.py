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
from erf_tfd.model.encoders.encoder import digest
from erf_tfd.model.encoders.low_rank import LowRankUpdates
from erf_tfd.model.encoders.speech_convolutions import (
    REACH_SAMPLES,
    STEP_SAMPLES,
    ByFourier,
    fast_convolutions,
)
from erf_tfd.settings.schema import SpeechBackboneSettings
from erf_tfd.storage.hub import WEIGHTS_FILES, absolute_if_local, locate_pinned

MODEL_TYPES = ("wav2vec2", "wavlm", "hubert")
TRAINING_ONLY_KEYS = {"masked_spec_embed"}
PADDING_SAMPLES = (REACH_SAMPLES - STEP_SAMPLES) // 2
"""It centres each step on its own 20 ms."""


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
        self.n_convolved = config["conv_dim"][-1]
        if settings.tuning_rank:
            self.updates = LowRankUpdates(config, settings.n_layers, settings.tuning_rank)

    @property
    def variant(self) -> str:
        return self.updates.digest if self.settings.tuning_rank else ""

    def load(self) -> nn.Module:
        model = self.load_untuned()
        if self.settings.tuning_rank:
            self.updates.add_to(model)
        return model

    def load_untuned(self) -> nn.Module:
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
        model.encoder.pos_conv_embed.conv = ByFourier(model.encoder.pos_conv_embed.conv)
        model.feature_extractor = fast_convolutions(model.feature_extractor)
        return model

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        # One window at a time: the first convolution normalises over time, so padding would count.
        samples = values.flatten()
        samples = (samples - samples.mean()) / (samples.std() + 1e-7)
        heard = samples if self.settings.normalise else values.flatten()
        speech = self._hear(F.pad(heard, (PADDING_SAMPLES, PADDING_SAMPLES))[None])
        return torch.cat([speech, transients.measure_transients(samples, STEP_SAMPLES)], dim=-1)

    def run_layers(self, model: nn.Module, inputs: Tensor) -> Tensor:
        """Run a model on one clip, and give its last layers' outputs as [steps, all widths]."""
        output = model(inputs, output_hidden_states=True)
        earlier = output.hidden_states[-self._n_outputs : -1]
        return torch.cat([*earlier, output.last_hidden_state], dim=-1)[0]

    def _hear(self, samples: Tensor) -> Tensor:
        return self.run_layers(self.pretrained(), samples)


class SpeechConvolutions(SpeechBackbone):
    """Gives what a speech model's layers read, so that training can cache it while they learn."""

    def __init__(self, settings: SpeechBackboneSettings) -> None:
        super().__init__(settings.model_copy(update={"tuning_rank": 0}))
        self.width = self.n_convolved + transients.WIDTH

    def fingerprint(self) -> str:
        return digest(f"convolutions of {super().fingerprint()}", {})[:16]

    def _hear(self, samples: Tensor) -> Tensor:
        return self.pretrained().get_submodule("feature_extractor")(samples)[0].T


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
