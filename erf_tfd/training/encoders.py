"""The first stage: train an encoder to tell forged steps from genuine ones, through a probe."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from erf_tfd.hardware import fast_precision
from erf_tfd.model.blocks import CONTRAST_RADIUS_FRAMES, TemporalConv
from erf_tfd.model.encoders.encoder import Encoder, TrainedEncoder
from erf_tfd.model.losses import edge_loss, frame_loss
from erf_tfd.model.steps import Steps
from erf_tfd.model.targets import pad_segments
from erf_tfd.progress import console, track
from erf_tfd.settings import TrainingSettings
from erf_tfd.training.cached import CachedClip
from erf_tfd.training.loop import Optimiser, random_stretch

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

    def loss(self, features: Steps, segments: Tensor, edge_weight: float) -> Tensor:
        alone, in_context, edge = self(features)
        frames = frame_loss(alone, segments) + frame_loss(in_context, segments)
        return frames + edge_weight * edge_loss(edge, segments)


def train_encoder(
    encoder: TrainedEncoder, clips: Sequence[CachedClip], settings: TrainingSettings
) -> None:
    """The clips hold the output of the encoder's backbone."""
    modality = encoder.modality
    n_epochs, n_batches = (
        settings.encoder_epochs[modality],
        math.ceil(len(clips) / settings.encoder_batch_size),
    )
    torch.manual_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    probe = Probe(encoder).to(encoder.device)
    both = nn.ModuleList([encoder, probe]).train()
    optimiser = Optimiser(
        both, settings.encoder_learning_rate, settings.weight_decay, n_epochs * n_batches
    )
    for epoch in range(1, n_epochs + 1):
        title, total = f"The {modality} encoder, epoch {epoch} of {n_epochs}", 0.0
        for batch in track(
            np.array_split(rng.permutation(len(clips)), n_batches), title, n_batches
        ):
            chosen = [clips[index] for index in batch]
            inputs, segments = _batch(encoder, chosen, settings.clip_frames[modality], rng)
            if inputs.mask.sum() < 2:  # Batch norm needs two.
                continue
            with fast_precision(encoder.device):
                features = Steps(encoder(*inputs), inputs.mask)
                loss = probe.loss(features, segments, settings.encoder_edge_weight[modality])
            total += optimiser.step(loss)
        console.print(f"{title}: loss {total / n_batches:.3f}")
    both.eval()


def _batch(
    encoder: TrainedEncoder, clips: list[CachedClip], longest: int, rng: np.random.Generator
) -> tuple[Steps, Tensor]:
    values, masks, spans = [], [], []
    for clip in clips:
        frames = random_stretch(clip.n_frames, longest, rng)
        block = encoder.by_frame(clip.read()[encoder.modality])[frames.start : frames.stop]
        values.append(encoder.vary(torch.from_numpy(block.values).flatten(0, 1), rng))
        masks.append(torch.from_numpy(block.present.repeat(encoder.steps_per_frame)))
        spans.append(clip.example.spans_within(encoder.modality, frames))
    inputs = Steps(*(pad_sequence(x, batch_first=True).to(encoder.device) for x in (values, masks)))
    return inputs, pad_segments(spans, encoder.rate_hz).to(encoder.device)
