"""Honest edits of a finished picture. Genuine and forged clips get them alike."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from erf_tfd.core.clock import FRAME_RATE_HZ, Span
from erf_tfd.forge.footage import SIZE, Footage, as_tensor, displace, soften
from erf_tfd.forge.overlays import caption, occlusion, sticker
from erf_tfd.forge.spans import draw_stretch


def zoom(footage: Footage, rng: np.random.Generator) -> Tensor:
    """Punch in on the face, at once or over some frames."""
    closer = _strength(footage, rng)[:, 0] * rng.uniform(0.05, 0.35)
    pixels = torch.arange(SIZE) + 0.5
    x, y = rng.normal([footage.face.x, footage.face.y], 15)
    return displace(footage.frames, closer * (pixels - x), closer * (pixels[:, None] - y))


def flash(footage: Footage, rng: np.random.Generator) -> Tensor:
    """Fade towards white or black and back, as a camera's flash or a transition does."""
    n_frames = len(footage.frames)
    since = torch.arange(n_frames).view(-1, 1, 1, 1) - int(rng.integers(n_frames))
    strength = rng.uniform(0.3, 1) * torch.exp(-since.abs() / rng.uniform(0.5, 6))
    strength = strength * (since >= 0) if rng.random() < 0.5 else strength
    return footage.frames + strength * (255 * (rng.random() < 0.7) - footage.frames)


def colour_grade(footage: Footage, rng: np.random.Generator) -> Tensor:
    frames = footage.frames.clamp(0, 255)
    graded = torch.lerp(frames.mean(dim=1, keepdim=True), frames, rng.uniform(0, 1.6)).clamp(min=0)
    graded = 255 * (graded / 255) ** rng.lognormal(0, 0.25)
    graded = graded * as_tensor(rng.normal(1, 0.12, (3, 1, 1))) + rng.normal(0, 12)
    return torch.lerp(frames, graded, _strength(footage, rng))


def defocus(footage: Footage, rng: np.random.Generator) -> Tensor:
    blurred = soften(footage.frames, rng.uniform(1.5, 6))
    return torch.lerp(footage.frames, blurred, _strength(footage, rng))


def doubled_rate(footage: Footage, rng: np.random.Generator) -> Tensor:
    """Blend frames with their neighbours, as a change of frame rate may."""
    share = (np.arange(len(footage.frames)) * rng.choice([0.2, 0.4, 0.5])) % 1
    following = torch.cat([footage.frames[1:], footage.frames[-1:]])
    return torch.lerp(footage.frames, following, as_tensor(share).view(-1, 1, 1, 1))


def freeze_frame(n_frames: int, rng: np.random.Generator) -> np.ndarray:
    shown, held = np.arange(n_frames), draw_stretch(n_frames, rng, longest=30)
    shown[held] = held.start
    return shown


def low_frame_rate(n_frames: int, rng: np.random.Generator) -> np.ndarray:
    """Drop frames and hold the others, down to the pace of a slideshow."""
    share = rng.choice([1, 2, 3, 5, 5, 6, 8, 10, 12, 15, 15, 20, 24]) / FRAME_RATE_HZ
    return np.ceil(np.floor(np.arange(n_frames) * share) / share - 1e-6).astype(int)


EDIT_SHARES: dict[Callable[[Footage, np.random.Generator], Tensor], float] = {
    occlusion: 0.08,
    defocus: 0.04,
    zoom: 0.06,
    colour_grade: 0.07,
    flash: 0.04,
    doubled_rate: 0.04,
    sticker: 0.1,
    caption: 0.1,
}
RETIMING_SHARES: dict[Callable[[int, np.random.Generator], np.ndarray], float] = {
    freeze_frame: 0.04,
    low_frame_rate: 0.13,
}
"""Each gives the number of the frame that is on show at each tick."""


def edit(
    footage: Footage, spans: Sequence[Span], rng: np.random.Generator
) -> tuple[Tensor, list[Span], tuple[str, ...]]:
    """Return the frames after a random choice of edits, the spans' new times, and the edits."""
    edits = [each for each, share in EDIT_SHARES.items() if rng.random() < share]
    retimings = [each for each, share in RETIMING_SHARES.items() if rng.random() < share]
    for change in edits:
        footage = Footage(change(footage, rng), footage.face)
    shown = np.arange(len(footage.frames))
    for retime in retimings:
        shown = shown[retime(len(shown), rng)]
    names = tuple(each.__name__.replace("_", "-") for each in (*edits, *retimings))
    return footage.frames[shown], spans_as_shown(spans, shown), names


def spans_as_shown(spans: Sequence[Span], shown: np.ndarray) -> list[Span]:
    """Find when each span is on show. One whose frames were all dropped is gone."""
    moved = np.searchsorted(shown, np.round(np.array(spans) * FRAME_RATE_HZ)) / FRAME_RATE_HZ
    return [(start, end) for start, end in moved.tolist() if end > start]


def _strength(footage: Footage, rng: np.random.Generator) -> Tensor:
    """[frames, 1, 1, 1]: one within a random stretch and zero outside it, with or without ramps."""
    stretch, ticks = draw_stretch(len(footage.frames), rng), torch.arange(len(footage.frames))
    depth = torch.minimum(ticks - stretch.start + 1, stretch.stop - ticks)
    return (depth / rng.choice([1, 1, 4, 12])).clamp(0, 1).view(-1, 1, 1, 1)
