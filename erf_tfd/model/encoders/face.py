"""The visual encoder of `base`: a small CNN over face frames and their differences."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from erf_tfd.media.blocks import Block, Stream
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.settings import FaceEncoderSettings


class FaceEncoder(Encoder):
    modality = "visual"
    steps_per_frame = 1
    window_frames = 64  # Small enough to stay in a processor's cache.
    context_frames = 1

    def __init__(self, settings: FaceEncoderSettings) -> None:
        super().__init__(settings)
        self.frame_size, self.width = settings.frame_size, settings.width
        layers = [_convolution(6, settings.channels[0], kernel=4, stride=4)]
        for n_in, n_out in pairwise(settings.channels):
            layers += [_convolution(n_in, n_out, 3, stride=2), _convolution(n_out, n_out, 3, 1)]
        self.layers = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.output = nn.Sequential(
            nn.Linear(2 * settings.channels[-1], self.width), nn.BatchNorm1d(self.width)
        )

    def open(self, source: Source) -> Stream:
        return Picture(source, self.frame_size)

    def encode(self, window: Block) -> Tensor:
        frames, present = (
            torch.from_numpy(x).to(self.device) for x in (window.values, window.present)
        )
        return self(frames[None], present[None])[0]

    def forward(self, frames: Tensor, present: Tensor) -> Tensor:
        """RGB [clips, frames, size, size, 3], from 0 to 255, to [clips, frames, width]."""
        now = frames.float()
        change = torch.zeros_like(now)
        torch.sub(now[:, 1:], now[:, :-1], out=change[:, 1:])
        change[:, 1:][~present[:, :-1]] = 0
        # The faint changes are the telling ones, so the large ones are flattened.
        pixels = torch.cat([now.sub(128).div_(64), change.div_(16).tanh_().mul_(2)], dim=-1)
        pixels = pixels.flatten(0, 1) if present.all() else pixels[present]
        maps = self.layers(pixels.permute(0, 3, 1, 2))
        # A forged mouth is a small part of the frame, which the maximum keeps.
        found = self.output(torch.cat([maps.mean(dim=(2, 3)), maps.amax(dim=(2, 3))], dim=1))
        return found.new_zeros(*present.shape, self.width).index_put((present,), found)


def _convolution(n_in: int, n_out: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(n_in, n_out, kernel, stride, padding=kernel % 2, bias=False),
        nn.BatchNorm2d(n_out),
        nn.ReLU(inplace=True),
    )
