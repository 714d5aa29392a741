"""One MViTv2 block, on each clip's tokens: the class token, then each frame's square of patches.

It computes what torchvision's does, faster. It also takes a clip of any length up to the window,
where torchvision's would stretch its table of distances in time to fit.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.model.layers import as_bias


@dataclass(frozen=True)
class BlockShape:
    n_in: int
    n_out: int
    n_heads: int
    side: int
    """Of the square of patches that comes in."""
    query_stride: int
    key_stride: int


class Pooling(nn.Module):
    """A depthwise convolution over time and space, which all heads share."""

    def __init__(self, shape: BlockShape, stride: int) -> None:
        super().__init__()
        self.side, self.stride, self.n_heads = shape.side, stride, shape.n_heads
        width = shape.n_out // shape.n_heads
        self.weight = nn.Parameter(torch.empty(width, 1, 3, 3, 3).uniform_(-1, 1) / 27**0.5)
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        """[clips, tokens, width] to [clips, fewer tokens, heads, a head's width]."""
        weight, strides = self.weight.repeat(self.n_heads, 1, 1, 1, 1), (1, *[self.stride] * 2)
        grid = _grid(tokens, self.side)
        # With channels last, a GPU would take cuDNN's grouped kernel for torch's depthwise one.
        grid = grid.contiguous() if grid.is_cuda else grid
        grid = grid if mask is None else grid * mask[:, None, :, None, None]
        pooled = F.conv3d(grid, weight, None, strides, 1, 1, len(weight))
        return self.norm(_tokens(tokens, pooled).unflatten(2, (self.n_heads, -1)))


class RelativePositions(nn.Module):
    """Each query's bias for each key, from their distance in time, down and across."""

    distances: Tensor

    def __init__(self, shape: BlockShape, n_frames: int) -> None:
        super().__init__()
        n_queries, n_keys = shape.side // shape.query_stride, shape.side // shape.key_stride
        finest, width = max(n_queries, n_keys), shape.n_out // shape.n_heads
        self.down, self.across, self.time = (
            nn.Parameter(0.02 * torch.randn(2 * n - 1, width)) for n in (finest, finest, n_frames)
        )
        queries, keys = (torch.arange(n) * (finest // n) for n in (n_queries, n_keys))
        self.register_buffer("distances", queries[:, None] + keys.flip(0), persistent=False)

    def forward(self, q: Tensor, mask: Tensor | None) -> Tensor:
        """[clips, heads, queries, keys], with the keys' frames in reverse order.

        In that order, a frame's distances are one run of the table's rows, which needs no copy.
        """
        side = len(self.distances)
        # [clips, frames, down, across, heads, width]
        patches = q[:, 1:].unflatten(1, (-1, side, side))
        n_frames, centre = patches.shape[1], len(self.time) // 2
        rows = self.time[centre - n_frames + 1 : centre + n_frames].to(q.dtype)
        by_frame = patches.transpose(0, 1)  # So that the clips share each frame's product.
        time = by_frame.flatten(1, 4) @ rows.unfold(0, n_frames, 1)
        time = time.view(*by_frame.shape[:-1], n_frames, 1).transpose(0, 1)
        down = torch.einsum("btyxhc,ykc->btyxhk", patches, self.down[self.distances])
        across = torch.einsum("btyxhc,xkc->btyxhk", patches, self.across[self.distances])
        space = (down[..., None] + across[..., None, :]).flatten(-2)
        by_key = (time + space[..., None, :]).flatten(1, 3).flatten(-2)
        bias = F.pad(by_key.transpose(1, 2), (1, 0, 1, 0))
        if mask is not None:
            known = mask.flip(1).repeat_interleave(space.shape[-1], dim=1)
            bias[..., 1:] += as_bias(known, bias.dtype)[:, None, None]
        return bias


class MViTBlock(nn.Module):
    def __init__(self, shape: BlockShape, n_frames: int, drop_rate: float) -> None:
        super().__init__()
        self.shape, self.drop_rate, width = shape, drop_rate, shape.n_out
        self.norm, self.qkv = nn.LayerNorm(shape.n_in, 1e-6), _linear(shape.n_in, 3 * width)
        self.query = Pooling(shape, shape.query_stride)
        self.key, self.value = (Pooling(shape, shape.key_stride) for _ in range(2))
        self.positions = RelativePositions(shape, n_frames)
        self.merge = _linear(width, width)
        self.resize = _linear(shape.n_in, width) if shape.n_in != width else None
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, 1e-6),
            _linear(width, 4 * width),
            nn.GELU(),
            _linear(4 * width, width),
        )

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` [clips, frames] is false in the padding, which then changes no other token."""
        normed = self.norm(tokens)
        skip = self.resize(normed) if self.resize else tokens
        if self.shape.query_stride > 1:
            pooled = F.max_pool3d(_grid(skip, self.shape.side), (1, 3, 3), (1, 2, 2), (0, 1, 1))
            skip = _tokens(skip, pooled)
        tokens = skip + self._drop_path(self._attend(normed, mask))
        return tokens + self._drop_path(self.mlp(tokens))

    def _attend(self, normed: Tensor, mask: Tensor | None) -> Tensor:
        # Three products, because the convolutions are fast only on contiguous channels.
        layers = zip(self.qkv.weight.chunk(3), self.qkv.bias.chunk(3), strict=True)
        q, k, v = (F.linear(normed, *layer) for layer in layers)
        q, k, v = (
            self.query(q, mask),
            self._reverse_frames(self.key(k, mask)),
            self._reverse_frames(self.value(v, mask)),
        )
        queries, keys, values = (x.transpose(1, 2) for x in (q, k, v))
        attended = F.scaled_dot_product_attention(queries, keys, values, self.positions(q, mask))
        # The patches keep their queries, and the class token does not.
        kept = F.pad(q[:, 1:], (0, 0, 0, 0, 1, 0))
        return self.merge((kept + attended.transpose(1, 2)).flatten(2))

    def _reverse_frames(self, keys: Tensor) -> Tensor:
        frames = keys[:, 1:].unflatten(1, (-1, (self.shape.side // self.shape.key_stride) ** 2))
        return torch.cat([keys[:, :1], frames.flip(1).flatten(1, 2)], dim=1)

    def _drop_path(self, branch: Tensor) -> Tensor:
        """Stochastic depth."""
        if not self.training:
            return branch
        return branch * F.dropout(branch.new_ones(()), self.drop_rate)


def _linear(n_in: int, n_out: int) -> nn.Linear:
    layer = nn.Linear(n_in, n_out)
    nn.init.normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer


def _grid(tokens: Tensor, side: int) -> Tensor:
    """The patches as [clips, width, frames, side, side], with channels last in memory."""
    return tokens[:, 1:].unflatten(1, (-1, side, side)).movedim(-1, 1)


def _tokens(former: Tensor, grid: Tensor) -> Tensor:
    """Undo `_grid`, with the class token of the former tokens."""
    return torch.cat([former[:, :1], grid.movedim(1, -1).flatten(1, 3)], dim=1)
