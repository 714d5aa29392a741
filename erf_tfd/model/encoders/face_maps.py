"""The visual encoder's frozen part: each block's colour, detail and motion, and a grey picture."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.model.encoders.backbones import PictureBackbone
from erf_tfd.settings.schema import FaceMapSettings

BLOCK = 4
N_MAPS, N_COLOURS = 6, 3
"""Brightness, blueness and redness; the log energy of fine detail, coarser detail and motion."""
LUMA = (0.299, 0.587, 0.114)
N_FRAMES_AT_ONCE = {"cpu": 4, "cuda": 512}
"""Full frames are large, and only a few stay in a processor's cache."""


class FaceMaps(PictureBackbone):
    context_frames = 1

    def __init__(self, settings: FaceMapSettings) -> None:
        super().__init__(settings)
        self.frame_size, self.side = settings.frame_size, settings.frame_size // (2 * BLOCK)
        self.width = self.side**2 * (N_MAPS + BLOCK**2)
        self.longest_still_frames = settings.longest_still_frames

    @property
    def window_frames(self) -> int:  # type: ignore[override]
        """The frames to encode at once. It changes no value, but each window makes a GPU wait."""
        return 48 if self.device_type == "cpu" else 512

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):  # bf16 cannot hold one grey level.
            return torch.cat([x.flatten(1) for x in measure(values, present)], dim=1)

    def encode_batch(self, values: Tensor, present: Tensor, lengths: Sequence[int]) -> Tensor:
        """Encode the clips as one, with a gap after each."""
        frames, known = F.pad(values, (0, 0, 0, 0, 0, 0, 0, 1)), F.pad(present, (0, 1))
        return self.encode(frames.flatten(0, 1), known.flatten()).unflatten(0, known.shape)[:, :-1]

    def split(self, wide: Tensor) -> tuple[Tensor, Tensor]:
        """Undo `encode`'s joining."""
        maps, brightness = wide.tensor_split([self.side**2 * N_MAPS], dim=-1)
        sides = self.side, self.side
        return maps.unflatten(-1, (*sides, N_MAPS)), brightness.unflatten(-1, (4 * self.side, -1))


def measure(frames: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the maps, near unit size, from RGB bytes [frames, size, size, 3].

    The maps are [frames, size / 8, size / 8, 6], and the brightness [frames, size / 2, size / 2].
    """
    n_frames, side = len(frames), frames.shape[1] // BLOCK
    maps = torch.empty(N_MAPS, n_frames, side, side, device=frames.device)
    brightness = torch.empty(n_frames, side, 2, side, 2, device=frames.device, dtype=torch.half)
    n_at_once, last = N_FRAMES_AT_ONCE[frames.device.type], None
    for start in range(0, n_frames, n_at_once):
        some = slice(start, start + n_at_once)
        luma, colours = _planes(frames[some])
        own, by_quarter = maps[:, some], luma.unflatten(1, (2, 2)).unflatten(0, (2, 2))
        quarters = torch.add(*torch.add(*by_quarter.unbind(1)).unbind(2)).div_(4)
        torch.sum(colours, dim=1, out=own[1:3])
        mean = torch.mean(quarters, dim=(0, 1), out=own[0])
        _sum_squares(by_quarter - quarters[:, None, :, None], own[3])
        _sum_squares(quarters - mean, own[4])
        change = torch.empty_like(luma)
        torch.sub(luma[:, :, 0], luma[:, :, 0] if last is None else last, out=change[:, :, 0])
        torch.sub(luma[:, :, 1:], luma[:, :, :-1], out=change[:, :, 1:])
        _sum_squares(change, own[5])
        grey = quarters.div_(64).sub_(2).half()
        for across, down in product(range(2), repeat=2):  # One copy of all four is slower.
            brightness[some, :, down, :, across] = grey[across, down]
        last = luma[:, :, -1]
    maps[5] *= F.pad(present[:-1], (1, 0))[:, None, None]  # Nothing moves out of a gap.
    for energy, n_summed in zip(maps[3:], (BLOCK**2, 4, BLOCK**2), strict=True):
        energy.div_(n_summed).add_(0.5).log_()
    # Averaging the logarithms keeps one strong edge from hiding the texture beside it.
    pooled = _sum_of_pairs(_sum_of_pairs(maps, 2), 3)
    pooled[0].div_(4 * 64).sub_(2)
    pooled[1:3].div_(4 * BLOCK * 32)
    pooled[3:].div_(4 * 2).sub_(1)
    return pooled.half().movedim(0, -1), brightness.view(n_frames, 2 * side, 2 * side)


def _planes(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Luma [across, down, frames, side, side] by its place in a block, and each row's colours.

    Sums within blocks are then sums of whole planes, which are many times faster.
    """
    side = frames.shape[1] // BLOCK
    rows = frames.reshape(-1, side, BLOCK, side, 3 * BLOCK).movedim(2, 0)
    rows = rows.to(torch.float32, memory_format=torch.contiguous_format)
    planes = (_transform(frames.device) @ rows.flatten(0, -2).T).unflatten(1, rows.shape[:-1])
    return planes[:BLOCK], planes[BLOCK:]


def _sum_squares(planes: Tensor, out: Tensor) -> None:
    torch.sum(planes.square_().flatten(0, -4), dim=0, out=out)


def _sum_of_pairs(values: Tensor, dim: int) -> Tensor:
    return torch.add(*values.unflatten(dim, (-1, 2)).unbind(dim + 1))


@cache
@torch.inference_mode(False)
def _transform(device: torch.device) -> Tensor:
    """A block's row of 12 bytes to each pixel's luma, and their mean blueness and redness."""
    luma = torch.tensor([LUMA])
    colours = (torch.eye(3)[[2, 0]] - luma).repeat(1, BLOCK) / BLOCK
    return torch.cat([torch.block_diag(*[luma] * BLOCK), colours]).to(device)
