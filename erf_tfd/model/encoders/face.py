"""The visual encoder of `base`: a small CNN over face frames and their differences.

A forgery moves pixels far less than a face or a lamp does, and a CNN on raw pixels takes hours to
notice it. So it sees only differences: each pixel's from its neighbours in space and time, and each
map's from the last frame and from the second around it. Colour and brightness themselves stay out,
since they would only tell it who is speaking.
"""

from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.model.encoders.encoder import TrainedEncoder, at_present_steps
from erf_tfd.model.encoders.face_maps import N_COLOURS, N_FRAMES_AT_ONCE, N_MAPS, FaceMaps
from erf_tfd.settings.schema import FaceEncoderSettings

USUAL_RADIUS_FRAMES = FRAME_RATE_HZ
PIXEL_CHANNELS = (3, 16, 24)
PIXEL_GAIN = 10
N_SHIFTS = 3
"""So many layers take a third of their channels from the frames before and after."""


class FaceEncoder(TrainedEncoder):
    window_frames = 400
    context_frames = USUAL_RADIUS_FRAMES + N_SHIFTS
    backbone: FaceMaps
    gains: Tensor

    def __init__(self, settings: FaceEncoderSettings) -> None:
        super().__init__(settings, FaceMaps(settings.backbone))
        self.width, self.whole_width = settings.width, settings.whole_width
        # For each map, the factor that brings a telling difference to about one.
        self.register_buffer("gains", torch.tensor([8.0, 16, 16, 2, 2, 1]), persistent=False)
        self.pixels = nn.Sequential(*(_layer(*sizes, 2) for sizes in pairwise(PIXEL_CHANNELS)))
        self.layers = nn.ModuleList()
        n_views = 3 * N_MAPS - N_COLOURS + PIXEL_CHANNELS[-1]
        for n_in, n_out in pairwise((n_views, *settings.channels)):
            self.layers += [_layer(n_in, n_out, stride=2), _layer(n_out, n_out, stride=1)]
        self.output = nn.Sequential(
            nn.Linear(2 * settings.channels[-1], self.width), nn.BatchNorm1d(self.width)
        )

    def augment(self, wide: Tensor, rng: np.random.Generator) -> Tensor:
        """Mirror, shift and recolour a clip, so that it cannot be learnt by heart."""
        (down, across), mirrored = rng.uniform(-0.11, 0.11, 2), rng.random() < 0.5

        def move(x: Tensor) -> Tensor:
            side = x.shape[1]
            rows, columns = (
                (torch.arange(side, device=x.device) + round(share * side)).clamp(0, side - 1)
                for share in (down, across)
            )
            places = rows[:, None] * side + (columns.flip(0) if mirrored else columns)
            return x.flatten(1, 2).index_select(1, places.flatten())

        maps, brightness = map(move, self.backbone.split(wide))
        contrast = rng.uniform(0.7, 1.3)
        mix = np.diag([contrast, *[rng.uniform(0.5, 1.3)] * 2, 1, 1, 1])
        mix[:N_COLOURS, 1:N_COLOURS] += rng.normal(0, 0.1, (N_COLOURS, 2))
        offsets = rng.normal(0, 0.2, N_MAPS) + np.log(contrast) * (np.arange(N_MAPS) >= N_COLOURS)
        maps = maps.float()
        maps = maps @ maps.new_tensor(mix) + maps.new_tensor(offsets)
        return torch.cat([maps.flatten(1).to(wide.dtype), brightness * contrast], dim=1)

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        # A gap is not compared across: it may hide a cut.
        follows = F.pad(present[:, 1:] & present[:, :-1], (1, 0))
        # Leaving the gaps out changes no value. A GPU would have to wait to learn where they are.
        if (
            wide.is_cpu
            and len(wide) == 1
            and not self.training
            and 0 < present.sum() < len(wide[0])
        ):
            return at_present_steps(self._encode(wide[present][None], follows[present]), present)
        found = self._encode(wide, follows.flatten())
        return found.unflatten(0, present.shape) * present[..., None]

    def _encode(self, wide: Tensor, follows: Tensor) -> Tensor:
        """[clips, frames, the backbone's width] to [all frames, width]."""
        maps, brightness = self.backbone.split(wide)
        with torch.autocast(wide.device.type, enabled=False):  # The differences are too faint.
            usual = _usual(maps.float(), follows).flatten(0, 1)
        maps, brightness, n_frames = maps.flatten(0, 1), brightness.flatten(0, 1), len(follows)
        n_at_once = n_frames if self.training else 4 * N_FRAMES_AT_ONCE[self.device.type]
        around = torch.arange(-1, n_frames + 1, device=self.device).clamp(0, n_frames - 1)
        linked, found = F.pad(follows, (0, 1))[:, None, None], []
        for start in range(0, n_frames, n_at_once):
            frames, links = around[start : start + n_at_once + 2], linked[start:][: n_at_once + 1]
            seen = self._see(brightness.index_select(0, frames), links).movedim(1, -1)
            own = maps.index_select(0, frames[:-1]).float()
            views = self._compare(own, usual[start : start + n_at_once], links[:-1])
            joined = torch.cat([*(view.to(seen.dtype) for view in views), seen], dim=-1)
            found.append(self.layers[0](joined.movedim(-1, 1)))
        x = torch.cat(found)
        for index, layer in enumerate(self.layers[1:]):
            x = layer(_with_neighbours(x, follows) if index < N_SHIFTS else x)
        # A forged mouth is a small part of the frame, which the maximum keeps.
        return self.output(torch.cat([x.mean(dim=(2, 3)), x.amax(dim=(2, 3))], dim=1))

    def _compare(self, maps: Tensor, usual: Tensor, follows: Tensor) -> list[Tensor]:
        """List the views of maps [frames, side, side, maps], which begin one frame early."""
        gains = self.gains.repeat(maps.shape[2], 1)  # Broadcasting along so short an axis is slow.
        changes, unusual = maps.diff(dim=0).mul_(follows[..., None]), maps[1:] - usual
        differences = (_flattened(x.mul_(gains)).mul_(3) for x in (changes, unusual))
        return [maps[1:, ..., N_COLOURS:], *differences]

    def _see(self, brightness: Tensor, follows: Tensor) -> Tensor:
        """[frames and one at each end, 4 side, 4 side] to [frames, channels, side, side]."""
        frames = brightness.float().mul_(PIXEL_GAIN)
        changes = _flattened(frames.diff(dim=0).mul_(follows))
        views = frames.new_empty(*changes[1:].shape, 3)  # `stack` is slow on a last axis.
        views[..., 0] = _flattened(_detail(frames[1:-1]))
        views[..., 1], views[..., 2] = changes[:-1], changes[1:]
        return self.pixels(views.movedim(-1, 1))


def _usual(maps: Tensor, follows: Tensor) -> Tensor:
    """Average maps [clips, frames, ...] over the nearby frames of the same shot."""
    shots = (~follows).cumsum(dim=0).view(maps.shape[:2])
    ticks = torch.arange(maps.shape[1], device=maps.device)
    near = (ticks[:, None] - ticks).abs() <= USUAL_RADIUS_FRAMES
    nearby = F.normalize(((shots[..., None] == shots[:, None]) & near).float(), p=1, dim=-1)
    return (nearby @ maps.flatten(2)).view_as(maps)


def _flattened(differences: Tensor) -> Tensor:
    """Squash large differences to within one, since the faint ones are the telling ones."""
    return differences.div_(differences.abs().add_(1))


def _detail(frames: Tensor) -> Tensor:
    """Each pixel less the mean of its four neighbours."""
    x = F.pad(frames, (1, 1, 1, 1), "replicate")
    sums = (x[:, 1:-1, 2:] + x[:, 1:-1, :-2]).add_(x[:, 2:, 1:-1]).add_(x[:, :-2, 1:-1])
    return frames.sub(sums, alpha=0.25)


def _with_neighbours(x: Tensor, follows: Tensor) -> Tensor:
    """The temporal shift of Lin, Gan and Han (2019), on [frames, channels, side, side]."""
    n_shifted, linked = x.shape[1] // 6, follows[:, None, None, None]
    early, late, own = x.movedim(1, -1).tensor_split([n_shifted, 2 * n_shifted], dim=-1)
    shifted = early.roll(1, dims=0) * linked, (late * linked).roll(-1, dims=0)
    return torch.cat([*shifted, own], dim=-1).movedim(-1, 1)


class _ConvNormRelu(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        """Outside training, fold the batch norm into the weights, which saves a pass over `x`."""
        conv, norm, _ = cast(tuple[nn.Conv2d, Any, nn.ReLU], self)
        if norm.training:
            return super().forward(x)
        scales = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = (
            conv.weight * scales[:, None, None, None],
            norm.bias - norm.running_mean * scales,
        )
        return F.conv2d(x, weight, bias, conv.stride, conv.padding).relu_()


def _layer(n_in: int, n_out: int, stride: int) -> nn.Module:
    return _ConvNormRelu(
        nn.Conv2d(n_in, n_out, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(n_out),
        nn.ReLU(inplace=True),
    ).to(memory_format=torch.channels_last)
