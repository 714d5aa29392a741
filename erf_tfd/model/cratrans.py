"""CRATrans, within TFAA: rebuild each modality from the other, and attend to what differs."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from erf_tfd.model.layers import AttentionBlock, Embedding
from erf_tfd.model.steps import Steps


@dataclass(frozen=True)
class Encoded:
    features: Steps
    """As cached."""
    embedded: Steps
    memory: Steps
    """At 25 Hz, where the two modalities meet."""


class CRATrans(nn.Module):
    """One modality's half. `encode` runs for both before either can be rebuilt."""

    def __init__(self, feature_width: int, steps_per_frame: int, width: int, n_heads: int) -> None:
        super().__init__()
        self.steps_per_frame = steps_per_frame
        self.embed = Embedding(feature_width, steps_per_frame, width)
        self.encoder = AttentionBlock(width, n_heads)
        # Without a bottleneck, a stream rebuilt from itself would copy its forgeries too.
        self.bottleneck = nn.Sequential(nn.Linear(width, width // 8), nn.Linear(width // 8, width))
        self.query = nn.Parameter(torch.randn(width))
        self.cross_attention = AttentionBlock(width, n_heads)
        self.self_attention = AttentionBlock(width, n_heads)
        self.rebuild = nn.Linear(width, feature_width)
        self.error = nn.Linear(feature_width, width)
        self.abnormal_attention = AttentionBlock(width, n_heads)
        self.refine = AttentionBlock(width, n_heads)

    def encode(self, features: Steps) -> Encoded:
        embedded = self.embed(features)
        return Encoded(features, embedded, self.encoder(embedded.pooled(self.steps_per_frame)))

    def forward(self, own: Encoded, other: Encoded | None) -> tuple[Steps, Tensor]:
        """Return the attended features, and each step's mean reconstruction error."""
        rebuilt = self._rebuild(own, other.memory if other else None)
        error = (rebuilt.values - own.features.values.detach()).abs()
        attended = self.abnormal_attention(own.embedded, self.embed(rebuilt), own.embedded)
        refined = self.refine(attended.holding(attended.values + self.error(error)))
        return refined, error.mean(dim=-1)

    def _rebuild(self, own: Encoded, other: Steps | None) -> Steps:
        frames = own.memory
        cues = self.bottleneck(frames.values)
        if other:
            cues = torch.where(other.mask[..., None], other.values, cues)
        decoded = self.cross_attention(frames.holding(self.query), frames.holding(cues))
        rebuilt = frames.holding(self.rebuild(self.self_attention(decoded).values))
        return rebuilt.stretched(self.steps_per_frame, own.features)
