"""A shallow detector on an encoder's features.

The encoder is trained through it. It then stays beside the deep network, which tends to lose a
splice's one-step click.
"""

from typing import NamedTuple

import torch
from torch import nn

from erf_tfd.model.layers import CONTRAST_RADIUS_FRAMES, TemporalConv
from erf_tfd.model.steps import Steps

WIDTH = 64


class Probed(NamedTuple):
    """Logits: forged, by the step alone; forged, in context; and at a segment's edge."""

    alone: Steps
    in_context: Steps
    edge: Steps


class Probe(nn.Module):
    def __init__(self, feature_width: int, steps_per_frame: int) -> None:
        super().__init__()
        self.radius = CONTRAST_RADIUS_FRAMES * steps_per_frame
        self.alone = nn.Linear(2 * feature_width, 1)
        self.project = nn.Linear(2 * feature_width, WIDTH)
        self.layers = nn.ModuleList(TemporalConv(WIDTH, WIDTH, d) for d in (1, 2, 4, 8))
        self.output = nn.Linear(WIDTH, 2)

    def forward(self, features: Steps) -> Probed:
        contrasted = features.with_contrast(self.radius)
        x = features.holding(self.project(contrasted.values))
        for layer in self.layers:
            x = x.holding(x.values + layer(x).values)
        logits = torch.cat([self.alone(contrasted.values), self.output(x.values)], dim=-1)
        return Probed(*(x.holding(column) for column in logits.float().split(1, dim=-1)))
