"""The paper's visual encoder: MViTv2 (Li et al., 2022), with no stride in time.

Its spatial strides leave one vector for each frame.
"""

import numpy as np
import torch
from torch import Tensor, nn

from erf_tfd.model.encoders.backbones import PictureBackbone
from erf_tfd.model.encoders.encoder import TrainedEncoder, at_present_steps
from erf_tfd.model.encoders.mvit_block import BlockShape, MViTBlock
from erf_tfd.settings.schema import FaceMapSettings, MViTSettings

STEM_STRIDE = 12
PIXEL_MEAN, PIXEL_DEVIATION = 115, 57


class Pixels(PictureBackbone):
    window_frames = 100
    context_frames = 0

    def __init__(self, settings: FaceMapSettings) -> None:
        super().__init__(settings)
        self.frame_size, self.width = settings.frame_size, 3 * settings.frame_size**2

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        return values.flatten(1)


def block_shapes(settings: MViTSettings) -> list[BlockShape]:
    shapes: list[BlockShape] = []
    n_in, side = settings.stem_width, settings.frame_size // STEM_STRIDE
    for stage, depth in enumerate(settings.depths):
        for index in range(depth):
            stride = 2 if stage and not index else 1
            is_last = len(shapes) + 1 == sum(settings.depths)
            n_out = settings.width if is_last else settings.stem_width << stage
            shapes.append(BlockShape(n_in, n_out, 1 << stage, side, stride, 8 >> stage))
            n_in, side = n_out, side // stride
    return shapes


class MViT(TrainedEncoder):
    def __init__(self, settings: MViTSettings) -> None:
        super().__init__(settings, Pixels(FaceMapSettings(frame_size=settings.frame_size)))
        self.width, self.context_frames = settings.width, settings.context_frames
        self.window_frames = settings.window_frames - 2 * settings.context_frames
        self.stem = nn.Conv3d(
            3, settings.stem_width, (3, 15, 15), (1, STEM_STRIDE, STEM_STRIDE), (1, 3, 3)
        )
        self.class_token = nn.Parameter(0.02 * torch.randn(1, settings.stem_width))
        shapes = block_shapes(settings)
        drop_rates = np.linspace(0, settings.stochastic_depth, len(shapes)).tolist()
        self.blocks = nn.Sequential(
            *(
                MViTBlock(shape, settings.window_frames, rate)
                for shape, rate in zip(shapes, drop_rates, strict=True)
            )
        )
        self.norm = nn.LayerNorm(self.width, 1e-6)

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        """Encode each clip at its own length, so there is no padding to compute or to attend to."""
        clips = zip(wide, present, strict=True)
        found = [self._encode_clip(pixels[known]) for pixels, known in clips if known.any()]
        return at_present_steps(torch.cat(found), present)

    def _encode_clip(self, pixels: Tensor) -> Tensor:
        size = self.settings.frame_size
        frames = pixels.view(1, -1, size, size, 3).movedim(-1, 1).float()
        # Centred, or the first layer norm would cancel all but a trace of a change in brightness.
        frames = (frames - PIXEL_MEAN) / PIXEL_DEVIATION
        patches = self.stem(frames)[0].flatten(1).T
        tokens = self.norm(self.blocks(torch.cat([self.class_token, patches])))
        return tokens[1:].view(len(pixels), -1, self.width).mean(dim=1)
