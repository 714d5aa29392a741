"""The boundary localization module: a confidence for every short segment.

Cell (j, i) of a [durations, frames] map is the segment that starts at frame i and lasts j + 1.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.model.layers import as_bias
from erf_tfd.model.steps import Steps
from erf_tfd.settings.schema import BoundarySettings

N_MAPS = 3
"""Position-aware, channel-aware, and both."""


def valid_cells(mask: Tensor, n_durations: int) -> Tensor:
    """[batch, 1, durations, frames]: the segments whose first and last frames have evidence."""
    last_frames = F.pad(mask, (0, n_durations - 1)).unfold(1, mask.shape[1], 1)
    return (last_frames & mask[:, None])[:, None]


class SegmentSampler(nn.Module):
    """BMN's sampling layer and its reduction, as a weighted sum of a few rows of a table.

    A segment of length L is read at N even points from L/2 before it to L/2 after it. Each lies
    between two frames, and interpolation is linear, so the features are projected first.
    """

    rows: Tensor
    """[durations, 2 N]: the table's, for the segments that start at the first frame."""
    shares: Tensor

    def __init__(self, n_in: int, n_out: int, n_durations: int, n_samples: int) -> None:
        super().__init__()
        self.project = nn.Linear(n_in, n_out * n_samples, bias=False)
        self.bias = nn.Parameter(torch.zeros(n_out, 1, 1))
        self.reach = (math.ceil(n_durations / 2), math.ceil(1.5 * n_durations) + 1)
        points = torch.arange(1, n_durations + 1)[:, None] * torch.linspace(-0.5, 1.5, n_samples)
        frames = torch.cat([points.floor(), points.floor() + 1], dim=1)
        rows = (frames.long() + self.reach[0]) * n_samples + torch.arange(n_samples).repeat(2)
        self.register_buffer("rows", rows, persistent=False)
        self.register_buffer("shares", 1 - (points.repeat(1, 2) - frames).abs(), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        """[batch, frames, n_in] to [batch, n_out, durations, frames], channels last in memory."""
        (n_batch, n_frames, _), n_out = values.shape, len(self.bias)
        by_sample = self.project.weight.unflatten(0, (n_out, -1)).permute(1, 2, 0)
        # A row holds the whole batch: the gradient sorts the rows, so there should be few.
        table = torch.einsum("bfi,sio->fsbo", F.pad(values, (0, 0, *self.reach)), by_sample)
        starts = len(by_sample) * torch.arange(n_frames, device=values.device)
        rows = self.rows[:, None] + starts[:, None]
        sampled = F.embedding_bag(
            rows.flatten(0, 1),
            table.reshape(-1, n_batch * n_out),
            mode="sum",
            per_sample_weights=self.shares[:, None].to(table.dtype).expand_as(rows).flatten(0, 1),
        )
        cells = sampled.view(-1, n_batch, n_out).transpose(0, 1).reshape(-1, n_out)
        cells = cells + self.bias.flatten().to(cells.dtype)
        return cells.view(n_batch, -1, n_frames, n_out).movedim(-1, 1)


class MapConv(nn.Module):
    def __init__(self, n_in: int, n_out: int, kernel: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(n_in, n_out, kernel, padding=kernel // 2)
        nn.init.kaiming_normal_(self.conv.weight)  # There is no batch norm to keep the scale.

    def forward(self, cells: Tensor, valid: Tensor) -> Tensor:
        return F.leaky_relu_(self.conv(cells) * valid)


class RelationBranch(nn.Module):
    """Half of the proposal relation block: attention among positions, or among channels."""

    def __init__(self, width: int, key_pooling: int | None) -> None:
        super().__init__()
        self.key_pooling = key_pooling
        self.enter, self.leave = MapConv(width, width), MapConv(width, width)
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, cells: Tensor, valid: Tensor) -> Tensor:
        x, valid_last = self.enter(cells, valid).movedim(1, -1), valid.movedim(1, -1)
        q, k, v = F.relu_(self.qkv(x) * valid_last).chunk(3, dim=-1)
        if self.key_pooling:
            attended = _attend_to_positions(q, k, v, valid_last, self.key_pooling)
        else:
            attended = _attend_to_channels(q, k, v, valid_last)
        return self.leave(((x + self.merge(attended)) * valid_last).movedim(-1, 1), valid)


def _attend_to_positions(q: Tensor, k: Tensor, v: Tensor, valid: Tensor, pooling: int) -> Tensor:
    """All are [batch, durations, frames, width]. Masked cells are zero, and so win no maximum."""
    k, v, known = (
        F.max_pool2d(x.movedim(-1, 1), pooling, ceil_mode=True)
        .movedim(1, -1)
        .flatten(1, 2)[:, None]
        for x in (k, v, valid)
    )
    bias = as_bias(known.mT > 0, q.dtype)
    attended = F.scaled_dot_product_attention(q.flatten(1, 2)[:, None], k, v, attn_mask=bias)
    return attended.reshape(q.shape)


def _attend_to_channels(q: Tensor, k: Tensor, v: Tensor, valid: Tensor) -> Tensor:
    # A mean over cells, where a sum would sharpen with the clip's length.
    n_cells = valid.sum(dim=(1, 2), keepdim=True)[:, 0].clamp(min=1)
    affinity = (q.flatten(1, 2).mT @ k.flatten(1, 2) / n_cells).softmax(dim=-1)
    return (v.flatten(1, 2) @ affinity.mT).reshape(v.shape)


class BoundaryModule(nn.Module):
    def __init__(self, n_in: int, settings: BoundarySettings) -> None:
        super().__init__()
        self.n_durations = settings.n_durations
        wide, narrow = settings.widths
        self.sampler = SegmentSampler(n_in, wide, settings.n_durations, settings.n_samples)
        self.reduce, self.mix = MapConv(wide, narrow, kernel=1), MapConv(narrow, narrow)
        self.positions = RelationBranch(narrow, settings.key_pooling)
        self.channels = RelationBranch(narrow, None)
        # One grouped convolution is the three separate ones, of U_p, U_c and their sum.
        self.output = nn.Conv2d(N_MAPS * narrow, N_MAPS, 3, padding=1, groups=N_MAPS)
        nn.init.constant_(self.output.get_parameter("bias"), -2.0)

    def forward(self, frames: Steps) -> Tensor:
        """[batch, 3, durations, frames], each the expected IoU with a forged segment."""
        valid = valid_cells(frames.mask, self.n_durations).to(frames.values.dtype)
        cells = F.leaky_relu_(self.sampler(frames.values))
        cells = self.mix(self.reduce(cells, valid), valid)
        by_position, by_channel = self.positions(cells, valid), self.channels(cells, valid)
        both = torch.cat([by_position, by_channel, by_position + by_channel], dim=1)
        return self.output(both).float().sigmoid() * valid


class BoundaryGate(nn.Module):
    """How much one modality's maps count in the fused ones, cell by cell."""

    def __init__(self, n_in: int, n_durations: int) -> None:
        super().__init__()
        self.from_maps = nn.Conv1d(N_MAPS * n_durations, N_MAPS * n_durations, 1, groups=N_MAPS)
        self.from_features = nn.Linear(2 * n_in, N_MAPS * n_durations)

    def forward(self, maps: Tensor, own: Steps, other: Tensor) -> Tensor:
        features = self.from_features(torch.cat([own.values, other], dim=-1)).mT
        gates = ((self.from_maps(maps.flatten(1, 2)) + features) / 3).sigmoid().view_as(maps)
        return gates * valid_cells(own.mask, maps.shape[2])


def fuse_maps(maps: list[Tensor], gates: list[Tensor]) -> Tensor:
    weights = torch.stack(gates)
    return (weights * torch.stack(maps)).sum(dim=0) / (weights.sum(dim=0) + 1e-6)
