"""The first stage: train an encoder to tell forged steps from genuine ones, through a probe."""

import torch
from torch import Tensor

from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.losses import RUN_RADIUS_FRAMES, clip_loss, edge_loss, frame_loss, run_peak
from erf_tfd.model.probe import Probe
from erf_tfd.settings.schema import TrainingSettings
from erf_tfd.training.batches import Batch, Batches
from erf_tfd.training.examples import Examples
from erf_tfd.training.loop import TrainingStage
from erf_tfd.training.reading import Reader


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
        modality = self.encoder.modality
        alone, in_context, edge = self.probe(batch.encoded(self.batches.learners)[modality])
        rate, terms = self.encoder.steps_per_frame, {}
        if self._by_clip:
            peaks = {modality: run_peak(in_context, RUN_RADIUS_FRAMES * rate)}
            terms[f"{modality} clip"] = clip_loss(peaks, batch.forged)
        segments = batch.segments[modality] * rate
        if batch.untimed:
            alone, in_context, edge = (x.rows(batch.timed) for x in (alone, in_context, edge))
            segments = segments[batch.timed]
        return terms | {
            f"{modality} frame": frame_loss(alone, segments) + frame_loss(in_context, segments),
            f"{modality} edge": self._edge_weight * edge_loss(edge, segments),
        }
