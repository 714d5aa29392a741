"""Faces from videos and portraits, and the ways to move their pixels."""

from dataclasses import astuple, dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.errors import MediaError
from erf_tfd.media.blocks import join, windows
from erf_tfd.media.faces import Box, find_face
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source

SIZE = 224
"""DDL-AV's."""
MOUTH_BELOW_CENTRE = 0.3
"""In face sides."""
LONGEST_SOURCE_FRAMES = 500


@dataclass(frozen=True)
class Footage:
    frames: Tensor
    """[frames, 3, 224, 224], from 0 to 255."""
    face: Box

    def face_coordinates(self) -> tuple[Tensor, Tensor]:
        """Each pixel's place across and down from the face's centre, in face sides."""
        pixels = torch.arange(SIZE) + 0.5
        down, across = torch.meshgrid(pixels - self.face.y, pixels - self.face.x, indexing="ij")
        return across / self.face.side, down / self.face.side


@lru_cache(maxsize=160)
def load_video(source: Source) -> tuple[Footage, int] | None:
    """The first stretch with a face, as bytes, and the frame at which it starts."""
    opening = next(windows(Picture(source, SIZE), LONGEST_SOURCE_FRAMES, 0), None)
    block = join(opening[:1] if opening else [])
    if not block.present.any():
        return None
    start = int(block.present.argmax())
    frames = block.values[start:][np.logical_and.accumulate(block.present[start:])]
    looks = [find_face(frame, SIZE / 4) for frame in frames[:: max(1, len(frames) // 6)]]
    if not (faces := [astuple(face) for face in looks if face]):
        return None
    face = Box(*np.median(faces, axis=0).tolist())
    return Footage(torch.from_numpy(frames).permute(0, 3, 1, 2), face), start


def load_portrait(source: Source) -> Footage | None:
    try:
        with source.path.open("rb") as file, Image.open(file) as image:
            upright = ImageOps.exif_transpose(image).convert("RGB")
    except OSError as error:
        raise MediaError(f"not a picture: {error}") from error
    picture = with_margin(upright)
    face = find_face(picture, SIZE / 3.5)
    return as_still(picture, face) if face else None


def with_margin(portrait: Image.Image) -> np.ndarray:
    """Add a margin, since portraits are often cropped more tightly than a video's face is."""
    margin = SIZE // 7
    inner = np.asarray(ImageOps.fit(portrait, (SIZE - 2 * margin,) * 2))
    return np.pad(inner, ((margin,) * 2, (margin,) * 2, (0, 0)), mode="symmetric")


def as_still(picture: np.ndarray, face: Box) -> Footage:
    return Footage(torch.from_numpy(picture).permute(2, 0, 1)[None], face)


def animate(portrait: Footage, n_frames: int, rng: np.random.Generator) -> Footage:
    still = as_tensor(portrait.frames).expand(n_frames, -1, -1, -1)
    return Footage(move_mouth(Footage(still, portrait.face), rng), portrait.face)


def move_mouth(footage: Footage, rng: np.random.Generator) -> Tensor:
    """Drop the jaw and spread the lips at the pace of syllables."""
    across, down = footage.face_coordinates()
    below = down - MOUTH_BELOW_CENTRE
    jaw = torch.sigmoid(below / 0.025) * torch.exp(-((across / 0.3) ** 2) - (below / 0.4) ** 2)
    lips = torch.exp(-((across / 0.22) ** 2) - (below / 0.1) ** 2)
    n_frames, side = len(footage.frames), footage.face.side
    opening = (0.5 + wander(n_frames, 1.5, rng)).clamp(min=-0.5) * rng.uniform(0.025, 0.055)
    spread = wander(n_frames, 2, rng) * 0.1
    moved = displace(footage.frames, side * spread * across * lips, side * opening * jaw)
    gap = torch.exp(-((across / 0.13) ** 2) - (below / 0.03) ** 2)
    return moved * (1 - (10 * opening * gap).clamp(0, 0.6))[:, None]


def as_tensor(values: ArrayLike | Tensor) -> Tensor:
    return torch.as_tensor(values).float()


def as_bytes(frames: Tensor) -> np.ndarray:
    """Convert frames to RGB bytes [frames, 224, 224, 3]."""
    return frames.clamp(0, 255).round_().byte().permute(0, 2, 3, 1).contiguous().numpy()


def wander(n_frames: int, smoothness: float, rng: np.random.Generator) -> Tensor:
    """A smooth random path [frames, 1, 1] of about unit size."""
    path = gaussian_filter1d(rng.normal(size=n_frames), smoothness) * np.sqrt(3.5 * smoothness)
    return as_tensor(path).view(-1, 1, 1)


def displace(frames: Tensor, across: Tensor, down: Tensor, beyond: str = "reflection") -> Tensor:
    """Move the content at each pixel by the given amounts [frames, 224, 224], in pixels."""
    pixels = torch.arange(SIZE) + 0.5
    grid = torch.stack(torch.broadcast_tensors(pixels - across, pixels[:, None] - down), dim=-1)
    grid.mul_(2 / SIZE).sub_(1)
    return F.grid_sample(frames, grid, padding_mode=beyond, align_corners=False)


def soften(frames: Tensor, factor: float) -> Tensor:
    """Lose detail by going through a smaller size."""
    small = F.interpolate(frames, size=round(SIZE / factor), mode="bilinear", antialias=True)
    return F.interpolate(small, size=SIZE, mode="bilinear")
