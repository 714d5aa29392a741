"""The visual encoder of `base`: a small CNN over face frames and their differences.

A forgery moves pixels far less than a face or a lamp does, and a CNN on raw pixels takes hours to
notice it. So the frames are first reduced to maps of detail, motion and colour, and the CNN sees
each map beside its change since the last frame and its difference from the second around it.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.clock import FRAME_RATE_HZ
from erf_tfd.model.encoders.encoder import TrainedEncoder, at_present_steps
from erf_tfd.model.encoders.face_maps import N_MAPS, FaceMaps
from erf_tfd.settings import FaceEncoderSettings


class FaceEncoder(TrainedEncoder):
    window_frames = 400
    context_frames = FRAME_RATE_HZ
    gains: Tensor

    def __init__(self, settings: FaceEncoderSettings) -> None:
        super().__init__(settings, maps := FaceMaps(settings.backbone))
        self.shape, self.width = (maps.side, maps.side, N_MAPS), settings.width
        # For each map, the factor that brings a telling difference to about one.
        self.register_buffer("gains", torch.tensor([8.0, 16, 16, 2, 2, 1]), persistent=False)
        layers = []
        for n_in, n_out in pairwise((3 * N_MAPS, *settings.channels)):
            layers += [_convolution(n_in, n_out, stride=2), _convolution(n_out, n_out, stride=1)]
        self.layers = nn.Sequential(*layers).to(memory_format=torch.channels_last)
        self.output = nn.Sequential(
            nn.Linear(2 * settings.channels[-1], self.width), nn.BatchNorm1d(self.width)
        )

    def vary(self, wide: Tensor, rng: np.random.Generator) -> Tensor:
        """Mirror, shift and recolour a clip, so that it cannot be learnt by heart."""
        side = self.shape[0]
        rows, columns = (np.clip(np.arange(side) + rng.integers(-3, 4), 0, side - 1) for _ in "yx")
        places = torch.from_numpy(rows[:, None] * side + columns[:: rng.choice([1, -1])])
        maps = (
            wide.unflatten(1, (-1, N_MAPS))
            .index_select(1, places.flatten().to(wide.device))
            .float()
        )
        contrast = rng.uniform(0.7, 1.3)
        mix = np.diag([contrast, *[rng.uniform(0.5, 1.3)] * 2, 1, 1, 1])
        mix[:3, 1:3] += rng.normal(0, 0.1, (3, 2))
        offsets = rng.normal(0, 0.2, N_MAPS) + np.log(contrast) * (np.arange(N_MAPS) >= 3)
        return (maps @ maps.new_tensor(mix) + maps.new_tensor(offsets)).flatten(1)

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        clips = zip(wide.unflatten(-1, self.shape), present, strict=True)
        views = torch.cat([self._compare(maps[known].float(), known) for maps, known in clips])
        found = self.layers(views.permute(0, 3, 1, 2))
        # A forged mouth is a small part of the frame, which the maximum keeps.
        found = self.output(torch.cat([found.mean(dim=(2, 3)), found.amax(dim=(2, 3))], dim=1))
        return at_present_steps(found, present)

    def _compare(self, maps: Tensor, present: Tensor) -> Tensor:
        """Take the frames that are present. A gap is not compared across: it may hide a cut."""
        shots = (~present).cumsum(dim=0)[present]
        ticks = torch.arange(len(maps), device=maps.device)
        same_shot = shots[:, None] == shots
        nearby = (same_shot & ((ticks[:, None] - ticks).abs() <= self.context_frames)).float()
        previous = torch.where(F.pad(shots.diff() == 0, (1, 0))[: len(maps)], ticks - 1, ticks)
        scaled = (maps * self.gains).flatten(1)
        with torch.autocast(maps.device.type, enabled=False):  # The differences are too faint.
            usual = (nearby / nearby.sum(dim=1, keepdim=True)) @ scaled
        # The faint differences are the telling ones, so the large ones are flattened.
        differences = [F.softsign(scaled - other).mul_(3) for other in (scaled[previous], usual)]
        return torch.cat([maps, *(d.view_as(maps) for d in differences)], dim=-1)


def _convolution(n_in: int, n_out: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(n_in, n_out, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(n_out),
        nn.ReLU(inplace=True),
    )
