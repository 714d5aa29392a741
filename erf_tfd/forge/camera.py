"""Film footage anew, forged or not, so that framing, motion and quality say nothing of a label."""

import numpy as np
import torch

from erf_tfd.forge.footage import SIZE, Footage, as_bytes, displace, wander
from erf_tfd.forge.picture import soften


def film(footage: Footage, rng: np.random.Generator) -> np.ndarray:
    """Return RGB bytes [frames, 224, 224, 3]."""
    frames = displace(footage.frames, *_motion(footage, rng))
    if rng.random() < 0.1:
        frames = soften(frames, rng.uniform(1.1, 2))
    elif rng.random() < 0.7:
        frames = torch.lerp(frames, soften(frames, 2), -rng.uniform(0.3, 1.3))
    start = int(rng.integers(len(frames)))
    stretch = slice(start, start + int(rng.integers(5, 50)))
    if rng.random() < 0.15:  # A harmless loss of quality, as when a stream's bitrate drops.
        frames[stretch] = soften(frames[stretch], rng.uniform(1.05, 1.6))
    if rng.random() < 0.3:
        frames *= 1 + 0.02 * wander(len(frames), rng.uniform(2, 15), rng)[..., None]
    if rng.random() < 0.1:  # A lower frame rate.
        share = rng.choice([12, 15, 20, 24]) / 25
        shown = np.floor(np.arange(len(frames)) * share) / share
        frames = frames[np.ceil(shown - 1e-6).astype(int)]
    return as_bytes(frames)


def _motion(footage: Footage, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """A new framing, a head that nods and turns before a still background, and perhaps shake."""
    face, n_frames = footage.face, len(footage.frames)
    pixels = torch.arange(SIZE) + 0.5
    zoom = rng.uniform(0.42, 0.7) * SIZE / face.side
    tilt = rng.normal(0, 0.06)
    x = (pixels - SIZE * rng.normal(0.5, 0.05))[None] / zoom
    y = (pixels - SIZE * rng.normal(0.48, 0.04))[:, None] / zoom
    x, y = x - tilt * y, y + tilt * x
    head = torch.exp(-(((x**2 + y**2) / (0.95 * face.side) ** 2) ** 2))
    nose = torch.exp(-(x**2 + y**2) / (0.45 * face.side) ** 2)
    liveliness, pace = rng.uniform(0, 4.5), rng.uniform(3, 9)
    shake = rng.uniform(0, 2.5) if rng.random() < 0.25 else 0

    def along(framing: torch.Tensor) -> torch.Tensor:
        weights = torch.stack([liveliness * head, 0.5 * liveliness * nose, shake + 0 * head])
        paths = torch.cat([wander(n_frames, pace, rng).view(-1, 1) for _ in weights], dim=1)
        return torch.tensordot(paths, weights, dims=1).add_(framing)

    return along(pixels[None] - x - face.x), along(pixels[:, None] - y - face.y)
