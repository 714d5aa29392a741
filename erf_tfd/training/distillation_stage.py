"""The encoder's stage for a distilled backbone: wav2vec2 is fine-tuned as a student imitates it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from erf_tfd.model.encoders.distilled_speech import DistilledSpeech
from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.encoders.speech_convolutions import STEP_SAMPLES
from erf_tfd.model.encoders.speech_network import SpeechNetwork
from erf_tfd.model.steps import Steps, masked_mean
from erf_tfd.settings.schema import TrainingSettings
from erf_tfd.training.batches import Batch
from erf_tfd.training.encoder_stage import EncoderStage
from erf_tfd.training.examples import Examples
from erf_tfd.training.reading import Reader
from erf_tfd.training.speech_teacher import load_teacher, prune

RATE_FACTORS = {"teacher": 0.05, "student": 0.25}
"""Of the learning rate. Higher ones would wipe out what wav2vec2 learnt in pretraining."""
STATE_WEIGHT, FEATURE_WEIGHT = 2.0, 1.0


class DistillationStage(EncoderStage):
    """Both networks lie under the encoder's one set of trained layers."""

    rate_factors = RATE_FACTORS

    def __init__(
        self,
        encoder: TrainedEncoder,
        examples: Examples,
        reader: Reader,
        settings: TrainingSettings,
    ) -> None:
        """Take a reader that gives the output of `Waveform`."""
        super().__init__(encoder, examples, reader, settings)
        own = encoder.backbone.settings
        self.teacher = load_teacher(own).to(encoder.device).requires_grad_(False)
        self.teacher.layers.requires_grad_(True)
        self.student = SpeechNetwork(own.student, own.n_layers).to(encoder.device)
        self.name, self.recipe = "audio backbone", (self.recipe, RATE_FACTORS)

    @property
    def backbone(self) -> DistilledSpeech:
        assert isinstance(self.encoder.backbone, DistilledSpeech)
        return self.encoder.backbone

    def begin(self) -> None:
        rng = np.random.default_rng(0)
        batch = self.batches.load(self.batches.plan(rng)[0], rng).to(self.encoder.device)
        self.prune(batch.features["audio"])

    def prune(self, waveform: Steps) -> None:
        samples = waveform.values[..., :STEP_SAMPLES].flatten(1)
        prune(self.teacher, self.student, samples, waveform.mask)

    def end(self) -> None:
        self.backbone.take_weights(self.student)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        waveform, mask = batch.features["audio"]
        signs = torch.ones_like(waveform[:, :1])  # Which way up a wave is says nothing.
        signs[..., :STEP_SAMPLES] = 2 * torch.randint_like(signs[..., :1], 2) - 1
        (taught, their_states), (learnt, own_states) = (
            self.backbone.hear(network, waveform * signs, mask)
            for network in (self.teacher, self.student)
        )
        with torch.random.fork_rng([mask.device] * mask.is_cuda):  # Both get the same dropout.
            theirs = self.encoder(taught, mask)
        own = self.encoder(learnt, mask)
        features = Steps(torch.cat([theirs, own]), mask.repeat(2, 1))
        twice = replace(
            batch,
            segments={"audio": batch.segments["audio"].repeat(2, 1, 1)},
            forged={m: x.repeat(2) for m, x in batch.forged.items()},
            untimed=(*batch.untimed, *(row + len(mask) for row in batch.untimed)),
        )
        states = [_error(*pair, mask) for pair in zip(their_states, own_states, strict=True)]
        return self.probe_losses(features, twice) | {
            "audio states": STATE_WEIGHT * torch.stack(states).mean(),
            "audio features": FEATURE_WEIGHT * _error(theirs, own, mask),
        }


def _error(wanted: Tensor, found: Tensor, mask: Tensor) -> Tensor:
    """Compute the mean squared error, in units of each channel's variance."""
    wanted = wanted.detach().float()
    errors = (found - wanted).square() / (wanted.var(dim=(0, 1)) + 1e-3)
    return masked_mean(errors.mean(dim=-1), mask)
