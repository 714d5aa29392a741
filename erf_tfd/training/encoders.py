"""The first stage: train an encoder to tell forged steps from genuine ones, through a probe."""

import torch
from torch import Tensor, nn

from erf_tfd.model.blocks import CONTRAST_RADIUS_FRAMES, TemporalConv
from erf_tfd.model.encoders.encoder import Encoder, TrainedEncoder
from erf_tfd.model.losses import edge_loss, frame_loss
from erf_tfd.model.steps import Steps
from erf_tfd.settings import TrainingSettings
from erf_tfd.training.batches import Batch, Batches
from erf_tfd.training.examples import Examples
from erf_tfd.training.loop import Stage
from erf_tfd.training.reading import Reader

PROBE_WIDTH = 64


class Probe(nn.Module):
    """Stands in for the network after the cache, and is thrown away."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.radius = CONTRAST_RADIUS_FRAMES * encoder.steps_per_frame
        self.alone = nn.Linear(2 * encoder.width, 1)
        self.project = nn.Linear(2 * encoder.width, PROBE_WIDTH)
        self.layers = nn.ModuleList(TemporalConv(PROBE_WIDTH, PROBE_WIDTH, d) for d in (1, 2, 4, 8))
        self.output = nn.Linear(PROBE_WIDTH, 2)

    def forward(self, features: Steps) -> list[Steps]:
        """Logits: forged, by the step alone; forged, in context; and at a segment's edge."""
        contrasted = features.with_contrast(self.radius)
        x = features.holding(self.project(contrasted.values))
        for layer in self.layers:
            x = x.holding(x.values + layer(x).values)
        logits = torch.cat([self.alone(contrasted.values), self.output(x.values)], dim=-1)
        return [x.holding(column) for column in logits.float().split(1, dim=-1)]


class EncoderStage(Stage):
    def __init__(
        self,
        encoder: TrainedEncoder,
        examples: Examples,
        reader: Reader,
        settings: TrainingSettings,
    ) -> None:
        """The reader gives the output of the encoder's backbone."""
        super().__init__()
        modality = encoder.modality
        torch.manual_seed(settings.seed)
        self.encoder, self.probe = encoder, Probe(encoder).to(encoder.device)
        self.name, self._edge_weight = f"{modality} encoder", settings.encoder_edge_weight[modality]
        self.n_epochs = settings.encoder_epochs[modality]
        self.learning_rate = settings.encoder_learning_rate
        size, longest = settings.encoder_batch_size, settings.clip_frames[modality]
        self.batches = Batches(examples, reader, size, longest, {modality: encoder})
        # Only what this stage reads, so that a run which changes a later one reuses the encoder.
        self.recipe = (
            (encoder.fingerprint(), self.n_epochs, self.learning_rate, size, longest),
            (self._edge_weight, settings.seed, settings.mixed_precision, settings.average_decay),
            (settings.weight_decay, settings.decoupled_weight_decay),
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        modality = self.encoder.modality
        alone, in_context, edge = self.probe(batch.encoded(self.batches.learners)[modality])
        segments = batch.segments[modality] * self.encoder.steps_per_frame
        return {
            f"{modality} frame": frame_loss(alone, segments) + frame_loss(in_context, segments),
            f"{modality} edge": self._edge_weight * edge_loss(edge, segments),
        }
