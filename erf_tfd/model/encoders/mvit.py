"""The paper's visual encoder: MViTv2 (Li et al., 2022), with no stride in time.

Its spatial strides leave one vector for each frame.
"""

from collections.abc import Sequence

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
    context_frames = 0

    def __init__(self, settings: FaceMapSettings) -> None:
        super().__init__(settings)
        self.frame_size, self.width = settings.frame_size, 3 * settings.frame_size**2

    @property
    def window_frames(self) -> int:  # type: ignore[override]
        return 100 if self.device_type == "cpu" else 512

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        return values.flatten(1)

    def encode_batch(self, values: Tensor, present: Tensor, lengths: Sequence[int]) -> Tensor:
        return values.flatten(2)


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
        self.blocks = nn.ModuleList(
            MViTBlock(shape, settings.window_frames, rate)
            for shape, rate in zip(shapes, drop_rates, strict=True)
        )
        self.norm = nn.LayerNorm(self.width, 1e-6)

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        """Encode each clip at its own length, so there is no padding to compute or to attend to."""
        clips = zip(wide, present, strict=True)
        found = [self._encode_clips(x[known][None])[0] for x, known in clips if known.any()]
        return at_present_steps(torch.cat(found), present)

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        return self(values.flatten(1)[None], present[None])[0]

    def encode_batch(self, values: Tensor, present: Tensor, lengths: Sequence[int]) -> Tensor:
        """Encode the clips together, each with its present frames moved to the front."""
        order = (~present).byte().argsort(dim=1, stable=True)
        rows = torch.arange(len(order), device=order.device)[:, None]
        found = self._encode_clips(values.flatten(2)[rows, order], present[rows, order])
        return found[rows, order.argsort(dim=1)] * present[..., None]

    def _encode_clips(self, pixels: Tensor, mask: Tensor | None = None) -> Tensor:
        """[clips, frames, pixels] to [clips, frames, width]. `mask` is false in the padding."""
        (n_clips, n_frames, _), size = pixels.shape, self.settings.frame_size
        frames = pixels.to(torch.float32, copy=True).view(n_clips, n_frames, size, size, 3)
        # Centred, or the first layer norm would cancel all but a trace of a change in brightness.
        frames = frames.sub_(PIXEL_MEAN).div_(PIXEL_DEVIATION).movedim(-1, 1)
        if mask is not None:
            frames *= mask[:, None, :, None, None]
        patches = self.stem(frames).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(n_clips, 1, -1), patches], dim=1)
        for block in self.blocks:
            tokens = block(tokens, mask)
        return self.norm(tokens)[:, 1:].unflatten(1, (n_frames, -1)).mean(dim=2)
