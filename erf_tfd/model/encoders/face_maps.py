"""The visual encoder's frozen part: each block's colour, detail and motion, and a grey picture."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.model.encoders.backbones import PictureBackbone
from erf_tfd.settings import FaceMapSettings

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

    @property
    def window_frames(self) -> int:  # type: ignore[override]
        """It changes no value. Each window makes a GPU wait."""
        return max(48, N_FRAMES_AT_ONCE[self.device.type])

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):  # bf16 cannot hold one grey level.
            return torch.cat([x.flatten(1) for x in measure(values, present)], dim=1)

    def split(self, wide: Tensor) -> tuple[Tensor, Tensor]:
        """Undo `encode`'s joining."""
        maps, brightness = wide.tensor_split([self.side**2 * N_MAPS], dim=-1)
        sides = self.side, self.side
        return maps.unflatten(-1, (*sides, N_MAPS)), brightness.unflatten(-1, (4 * self.side, -1))


def measure(frames: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """From RGB bytes [frames, size, size, 3], and near unit size.

    The maps are [frames, size / 8, size / 8, 6], and the brightness [frames, size / 2, size / 2].
    """
    n_frames, side = len(frames), frames.shape[1] // BLOCK
    # Bytes are gathered into blocks faster four at a time.
    blocks = frames.reshape(n_frames, side, BLOCK, side, -1).view(torch.int32).transpose(2, 3)
    transform, bands = _transforms(frames.device)
    maps = torch.empty(n_frames, N_MAPS, side * side, device=frames.device)
    brightness = torch.empty(n_frames, side, 2, side, 2, device=frames.device, dtype=torch.half)
    n_at_once, last = N_FRAMES_AT_ONCE[frames.device.type], None
    parts = (x.split(n_at_once) for x in (blocks, maps, brightness))
    for some, out, grey in zip(*parts, strict=True):
        pixels = some.contiguous().view(torch.uint8).float()
        coefficients = transform @ pixels.view(len(some), side * side, -1).mT
        luma = coefficients[:, :16]
        change = luma.diff(dim=0, prepend=luma[:1] if last is None else last)
        out[:, 0], out[:, 1:3] = luma[:, 0], coefficients[:, 16:18]
        quarters = coefficients[:, 18:].sub_(2).view(-1, 2, 2, side, side)
        grey.permute(0, 2, 4, 1, 3).copy_(quarters)
        out[:, 3:5], out[:, 5] = bands @ luma.square(), change.square_().sum(dim=1)
        last = luma[-1:]
    maps[:, 5] *= F.pad(present[:-1], (1, 0))[:, None]  # Nothing moves out of a gap.
    maps[:, 0].div_(64).sub_(2)
    maps[:, 1:3].div_(32)
    maps[:, 3:].add_(0.5).log_().div_(2).sub_(1)
    # Averaging the logarithms keeps one strong edge from hiding the texture beside it.
    pooled = F.avg_pool2d(maps.view(n_frames, N_MAPS, side, side), 2).permute(0, 2, 3, 1)
    return pooled.half(), brightness.view(n_frames, 2 * side, 2 * side)


@cache
def _transforms(device: torch.device) -> tuple[Tensor, Tensor]:
    """A block's 48 bytes to 16 Hadamard coefficients of luma, two colours and four quarters' luma.

    The second tensor sums the coefficients by band. Their squares add up to a mean square.
    """
    with torch.inference_mode(False):
        waves = torch.tensor([[1.0, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]) / 4
        patterns, luma = torch.kron(waves, waves), torch.tensor([LUMA])
        colours = torch.eye(3)[[2, 0]] - luma
        halves = torch.eye(2).repeat_interleave(2, dim=1) / 2
        parts = (patterns, luma), (patterns[:1], colours), (torch.kron(halves, halves) / 64, luma)
        transform = torch.cat([torch.kron(*part) for part in parts])
        order = torch.maximum(*torch.meshgrid(torch.arange(4), torch.arange(4), indexing="ij"))
        bands = torch.stack([order >= 2, order == 1]).flatten(1).float()
        return transform.to(device), bands.to(device)
