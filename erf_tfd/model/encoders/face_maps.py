"""The visual encoder's frozen part: the colour, detail and motion of each block of a frame."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.model.encoders.backbones import PictureBackbone
from erf_tfd.settings import FaceMapSettings

BLOCK = 4
N_MAPS = 6
"""Brightness, blueness and redness; the log energy of fine detail, coarser detail and motion."""
LUMA = (0.299, 0.587, 0.114)
N_FRAMES_AT_ONCE = {"cpu": 4, "cuda": 512}
"""Full frames are large, and only a few stay in a processor's cache."""


class FaceMaps(PictureBackbone):
    window_frames = 48
    context_frames = 1

    def __init__(self, settings: FaceMapSettings) -> None:
        super().__init__(settings)
        self.frame_size, self.side = settings.frame_size, settings.frame_size // (2 * BLOCK)
        self.width = self.side**2 * N_MAPS

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        return measure(values, present).flatten(1)


def measure(frames: Tensor, present: Tensor) -> Tensor:
    """RGB bytes [frames, size, size, 3] to maps [frames, size / 8, size / 8, 6], near unit size."""
    n_frames, side = len(frames), frames.shape[1] // BLOCK
    blocks = frames.reshape(n_frames, side, BLOCK, side, BLOCK * 3).transpose(2, 3)
    transform, bands = _transforms(frames.device)
    maps = torch.empty(n_frames, N_MAPS, side * side, device=frames.device)
    n_at_once, last = N_FRAMES_AT_ONCE[frames.device.type], None
    with torch.autocast(frames.device.type, enabled=False):  # bf16 cannot hold one grey level.
        for some, out in zip(blocks.split(n_at_once), maps.split(n_at_once), strict=True):
            pixels = some.to(torch.float32, memory_format=torch.contiguous_format)
            coefficients = transform @ pixels.view(len(some), side * side, -1).mT
            luma = coefficients[:, :16]
            change = luma.diff(dim=0, prepend=luma[:1] if last is None else last)
            out[:, 0], out[:, 1:3] = luma[:, 0], coefficients[:, 16:]
            out[:, 3:5], out[:, 5] = bands @ luma.square(), change.square_().sum(dim=1)
            last = luma[-1:]
    maps[:, 5] *= F.pad(present[:-1], (1, 0))[:, None]  # Nothing moves out of a gap.
    maps[:, 0].div_(64).sub_(2)
    maps[:, 1:3].div_(32)
    maps[:, 3:].add_(0.5).log_().div_(2).sub_(1)
    # Averaging the logarithms keeps one strong edge from hiding the texture beside it.
    return F.avg_pool2d(maps.view(n_frames, N_MAPS, side, side), 2).permute(0, 2, 3, 1).contiguous()


@cache
def _transforms(device: torch.device) -> tuple[Tensor, Tensor]:
    """A block's 48 bytes to 16 Hadamard coefficients of luma and two colours; and their bands.

    The squares of the coefficients add up to the block's mean square.
    """
    with torch.inference_mode(False):
        waves = torch.tensor([[1.0, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]) / 4
        patterns, luma = torch.kron(waves, waves), torch.tensor([LUMA])
        colours = torch.eye(3)[[2, 0]] - luma
        transform = torch.cat([torch.kron(patterns, luma), torch.kron(patterns[:1], colours)])
        order = torch.maximum(*torch.meshgrid(torch.arange(4), torch.arange(4), indexing="ij"))
        bands = torch.stack([order >= 2, order == 1]).flatten(1).float()
        return transform.to(device), bands.to(device)
