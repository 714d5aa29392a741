"""Film footage anew, forged or not, so that framing, motion and quality say nothing of a label."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from erf_tfd.core.clock import FRAME_RATE_HZ, Span
from erf_tfd.forge.footage import SIZE, Footage, as_bytes, displace, move_mouth, soften, wander


def add_camera_effects(footage: Footage, rng: np.random.Generator) -> Footage:
    """Add camera effects before any forgery: studio footage is softer and calmer than most."""
    frames = footage.frames
    if rng.random() < 0.25:
        frames = move_mouth(footage, rng)
    if rng.random() < 0.6:
        frames = torch.lerp(frames, soften(frames, rng.uniform(2, 5)), -rng.uniform(0.3, 1.5))
    if rng.random() < 0.25:  # Pores and stubble, which a forger's decoder loses.
        grain = soften(torch.from_numpy(rng.normal(size=(1, 1, SIZE, SIZE))).float(), 1.3)
        frames = frames * (1 + rng.uniform(0.01, 0.07) * grain)
    return Footage(frames, footage.face)


def simulate_camera(footage: Footage, rng: np.random.Generator) -> np.ndarray:
    """Film the footage with a random camera, and return RGB bytes [frames, 224, 224, 3]."""
    across, down = _motion(footage, rng)
    frames = displace(footage.frames, across, down)
    blur = _motion_blur(across, down, rng) + rng.choice([0.5, 0, -0.5, -1], p=[0.1, 0.3, 0.4, 0.2])
    start = int(rng.integers(len(frames)))
    if rng.random() < 0.12:  # A harmless loss of quality, as when a stream's bitrate drops.
        blur[start : start + int(rng.integers(5, 50))] += rng.uniform(0.2, 0.7)
    frames = frames.lerp_(soften(frames, 2), blur.clamp_(max=1)[:, None])
    if rng.random() < 0.3:
        frames *= 1 + 0.02 * wander(len(frames), rng.uniform(2, 15), rng)[..., None]
    return as_bytes(frames)


def lower_frame_rate(
    frames: np.ndarray, spans: Sequence[Span], frames_per_second: int
) -> tuple[np.ndarray, list[Span]]:
    """Drop frames and hold the others. Return them with the times at which each span now shows."""
    share = frames_per_second / FRAME_RATE_HZ
    shown = np.ceil(np.floor(np.arange(len(frames)) * share) / share - 1e-6).astype(int)
    moved = np.searchsorted(shown, np.round(np.array(spans) * FRAME_RATE_HZ)) / FRAME_RATE_HZ
    return frames[shown], [(start, end) for start, end in moved.tolist()]


def _motion(footage: Footage, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Add a new framing, shake, and a head that nods, turns and leans before a still background."""
    face, n_frames = footage.face, len(footage.frames)
    pixels = torch.arange(SIZE) + 0.5
    zoom = rng.uniform(0.42, 0.72) * SIZE / face.side
    tilt = rng.normal(0, 0.06)
    x = (pixels - SIZE * rng.normal(0.5, 0.06))[None] / zoom
    y = (pixels - SIZE * rng.normal(0.48, 0.04))[:, None] / zoom
    x, y = x - tilt * y, y + tilt * x
    head = torch.exp(-(((x**2 + y**2) / (0.95 * face.side) ** 2) ** 2))
    nose = torch.exp(-(x**2 + y**2) / (0.45 * face.side) ** 2)
    liveliness, pace = rng.uniform(0, 6), rng.uniform(2, 8)
    shake = rng.uniform(0, 2.5) if rng.random() < 0.25 else 0
    # People move in bursts, and are still in between.
    bursts = (1 + 0.5 * wander(n_frames, 12, rng)).clamp(0.1, 2).view(-1, 1)
    lean = liveliness * 0.008 * bursts * wander(n_frames, pace, rng).view(-1, 1)

    def along(framing: Tensor, turning: Tensor) -> Tensor:
        weights = torch.stack([liveliness * head, 0.5 * liveliness * nose, shake + 0 * head])
        paths = torch.cat([wander(n_frames, pace, rng).view(-1, 1) for _ in weights], dim=1)
        paths, weights = torch.cat([paths * bursts, lean], 1), torch.cat([weights, turning[None]])
        return torch.tensordot(paths, weights, dims=1).add_(framing)

    return along(pixels[None] - x - face.x, y * head), along(
        pixels[:, None] - y - face.y, -x * head
    )


def _motion_blur(across: Tensor, down: Tensor, rng: np.random.Generator) -> Tensor:
    """[frames, 224, 224]: a moving head loses detail for a while, as a forged one does."""
    speed = torch.hypot(*(x.diff(dim=0, prepend=x[:1]) for x in (across, down)))
    return speed.mul_(rng.uniform(0, 0.6))
