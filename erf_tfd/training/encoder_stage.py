"""The first stage: train an encoder to tell forged steps from genuine ones, through a probe."""

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.losses import RUN_RADIUS_FRAMES, clip_loss, edge_loss, frame_loss, run_peak
from erf_tfd.model.probe import Probe, Probed
from erf_tfd.model.steps import Steps
from erf_tfd.model.targets import step_targets
from erf_tfd.settings.schema import TrainingSettings
from erf_tfd.training.batches import Batch, Batches
from erf_tfd.training.examples import Examples
from erf_tfd.training.loop import TrainingStage
from erf_tfd.training.reading import Reader

MOSTLY_FORGED_SHARE = 0.6


class EncoderStage(TrainingStage):
    def __init__(
        self,
        encoder: TrainedEncoder,
        examples: Examples,
        reader: Reader,
        settings: TrainingSettings,
    ) -> None:
        """Take a reader that gives the output of the encoder's backbone."""
        super().__init__()
        modality = encoder.modality
        torch.manual_seed(settings.seed)
        self.encoder, self.probe = (
            encoder,
            Probe(encoder.width, encoder.steps_per_frame).to(encoder.device),
        )
        if encoder.whole_width:
            self.whole_probe = Probe(encoder.whole_width, encoder.steps_per_frame).to(
                encoder.device
            )
        self.name, self._edge_weight = f"{modality} encoder", settings.encoder_edge_weight[modality]
        self.n_epochs = settings.encoder_epochs[modality]
        self.learning_rate = settings.encoder_learning_rate
        size, longest = settings.encoder_batch_size, settings.clip_frames[modality]
        self.batches = Batches(examples, reader, size, longest, {modality: encoder})
        self._by_clip = examples.untimed.any()
        # Only what this stage reads, so that a run which changes a later one reuses the encoder.
        self.recipe = (
            (encoder.fingerprint(), self.n_epochs, self.learning_rate, size, longest),
            (self._edge_weight, settings.seed, settings.mixed_precision, settings.average_decay),
            (settings.weight_decay, settings.decoupled_weight_decay),
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.probe_losses(batch.encoded(self.batches.learners)[self.encoder.modality], batch)

    def probe_losses(self, features: Steps, batch: Batch) -> dict[str, Tensor]:
        modality, n_whole = self.encoder.modality, self.encoder.whole_width
        segments = batch.segments[modality] * self.encoder.steps_per_frame
        if not n_whole:
            return self._terms(modality, self.probe(features), batch, segments)
        # Whole clips have most of the forged steps, and would crowd out what marks a short span.
        whole = features.holding(features.values[..., :n_whole])
        others = features.holding(F.pad(features.values[..., n_whole:], (n_whole, 0)))
        n_forged = (step_targets(segments, features.length) * features.mask).sum(dim=1)
        mask = features.mask & (n_forged <= MOSTLY_FORGED_SHARE * features.mask.sum(dim=1))[:, None]
        spans = Probed(*(Steps(logits.values, mask) for logits in self.probe(others)))
        terms = self._terms(f"{modality} whole", self.whole_probe(whole), batch, segments)
        return terms | self._terms(modality, spans, batch, segments)

    def _terms(
        self, name: str, probed: Probed, batch: Batch, segments: Tensor
    ) -> dict[str, Tensor]:
        (alone, in_context, edge), terms = probed, {}
        if self._by_clip:
            peak = run_peak(in_context, RUN_RADIUS_FRAMES * self.encoder.steps_per_frame)
            terms[f"{name} clip"] = clip_loss({self.encoder.modality: peak}, batch.forged)
        if batch.untimed:
            alone, in_context, edge = (x.rows(batch.timed) for x in probed)
            segments = segments[batch.timed]
        return terms | {
            f"{name} frame": frame_loss(alone, segments) + frame_loss(in_context, segments),
            f"{name} edge": self._edge_weight * edge_loss(edge, segments),
        }
