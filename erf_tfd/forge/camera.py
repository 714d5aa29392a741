"""Film footage anew, forged or not, so that framing, motion and quality say nothing of a label."""

import numpy as np
import torch
from torch import Tensor

from erf_tfd.forge.footage import SIZE, Footage, as_tensor, displace, soften, wander
from erf_tfd.media.faces import Box

REFRAMED_SHARE = 0.65
"""The others keep their own pixels, since resampling hides a generator's finest traces."""
LIVELIER_SHARE = 0.35
"""Of reframed videos. Studio speakers hold their heads stiller than most people do."""


def add_camera_effects(footage: Footage, rng: np.random.Generator) -> Footage:
    """Add camera effects before any forgery: studio footage is softer and calmer than most."""
    frames = footage.frames
    if rng.random() < 0.4:
        frames = torch.lerp(frames, soften(frames, rng.uniform(2, 5)), -rng.uniform(0.3, 1.5))
    if rng.random() < 0.12:  # Pores and stubble, which a forger's decoder loses.
        grain = soften(as_tensor(rng.normal(size=(1, 1, SIZE, SIZE))), 1.3)
        frames = frames * (1 + rng.uniform(0.01, 0.07) * grain)
    return Footage(frames, footage.face)


def simulate_camera(footage: Footage, rng: np.random.Generator, is_photo: bool = False) -> Footage:
    """Film the footage with a random camera. A photograph's head must not move by itself."""
    frames, face = footage.frames, footage.face
    blur = torch.full(frames[:, 0].shape, rng.choice([0.6, 0, -0.5, -1], p=[0.12, 0.5, 0.26, 0.12]))
    if rng.random() < REFRAMED_SHARE:
        x, y = (SIZE * rng.normal([0.5, 0.48], [0.06, 0.04])).tolist()
        face = Box(x, y, side=rng.uniform(0.38, 0.78) * SIZE)
        liveliness = rng.uniform(0, 6) * (rng.random() < LIVELIER_SHARE and not is_photo)
        across, down = _motion(footage, face, liveliness, rng)
        frames = displace(frames, across, down)
        blur += _motion_blur(across, down, rng)
    start = int(rng.integers(len(frames)))
    if rng.random() < 0.1:  # A harmless loss of quality, as when a stream's bitrate drops.
        blur[start : start + int(rng.integers(5, 50))] += rng.uniform(0.2, 0.7)
    if blur.any():
        frames = frames.lerp(soften(frames, 2), blur.clamp_(max=1)[:, None].float())
    if rng.random() < 0.3:
        frames = frames * (1 + 0.02 * wander(len(frames), rng.uniform(2, 15), rng)[..., None])
    if rng.random() < 0.2:
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        frames = frames + rng.uniform(0.5, 6) * torch.randn(
            frames[:, :1].shape, generator=generator
        )
    return Footage(frames, face)


def _motion(
    footage: Footage, framed: Box, liveliness: float, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Add a new framing, shake, and a head that nods, turns and leans before a still background."""
    face, n_frames = footage.face, len(footage.frames)
    pixels = torch.arange(SIZE) + 0.5
    zoom = framed.side / face.side
    tilt = rng.normal(0, 0.06)
    x = (pixels - framed.x)[None] / zoom
    y = (pixels - framed.y)[:, None] / zoom
    x, y = x - tilt * y, y + tilt * x
    head = torch.exp(-(((x**2 + y**2) / (0.95 * face.side) ** 2) ** 2))
    nose = torch.exp(-(x**2 + y**2) / (0.45 * face.side) ** 2)
    pace = rng.uniform(2, 8)
    shake = rng.uniform(0, 2.5) if rng.random() < 0.35 else 0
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
