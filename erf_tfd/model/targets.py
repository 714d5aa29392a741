"""Labelled segments become what each output should have been.

Segments are [batch, segments, 2], padded with empty ones, and counted in the output's own steps.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from erf_tfd.core.clock import Span
from erf_tfd.model.head import Points

CENTRE_RADIUS_STRIDES = 1.5


def pad_segments(spans: Sequence[Sequence[Span]], rate_hz: float) -> Tensor:
    segments = torch.zeros(len(spans), max(1, *map(len, spans)), 2)
    for row, own in zip(segments, spans, strict=True):
        row[: len(own)] = torch.tensor(own).view(-1, 2) * rate_hz
    return segments


def overlap(a: Tensor, b: Tensor) -> Tensor:
    return (torch.minimum(a[..., 1], b[..., 1]) - torch.maximum(a[..., 0], b[..., 0])).clamp(min=0)


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = overlap(a, b)
    return shared / (a[..., 1] - a[..., 0] + b[..., 1] - b[..., 0] - shared).clamp(min=1e-6)


def step_targets(segments: Tensor, n_steps: int) -> Tensor:
    """[batch, steps]: the forged share of each step, which teaches boundaries finer than a step."""
    starts = torch.arange(n_steps, device=segments.device)
    steps = torch.stack([starts, starts + 1], dim=-1)
    return overlap(segments[:, :, None], steps).sum(dim=1).clamp(max=1)


def map_targets(segments: Tensor, n_durations: int, n_frames: int) -> Tensor:
    """[batch, 1, durations, frames]: each cell's best IoU with a forged segment."""
    starts = torch.arange(n_frames, device=segments.device).expand(n_durations, -1)
    lengths = torch.arange(1, n_durations + 1, device=segments.device)[:, None]
    cells = torch.stack([starts, starts + lengths], dim=-1)
    return iou(segments[:, :, None, None], cells).amax(dim=1, keepdim=True)


def point_targets(segments: Tensor, points: Points) -> tuple[Tensor, Tensor]:
    """Which points answer for a segment [batch, points], and that segment [batch, points, 2].

    A point does when it lies near the centre, on the level that suits the segment's size.
    """
    starts, ends = segments[:, None].unbind(dim=-1)
    centres, strides = points.centres[:, None], points.strides[:, None]
    left, right = centres - starts, ends - centres
    central = (left - right).abs() / 2 < CENTRE_RADIUS_STRIDES * strides
    reach = torch.maximum(left, right) / strides
    suits = ((reach >= 2) | (strides == 1)) & ((reach <= 4) | (strides == strides.max()))
    matches = (left > 0) & (right > 0) & central & suits
    shortest = torch.where(matches, ends - starts, torch.inf).argmin(dim=-1)
    chosen = segments.gather(1, shortest[..., None].expand(-1, -1, 2))
    return matches.any(dim=-1) & points.mask, chosen
