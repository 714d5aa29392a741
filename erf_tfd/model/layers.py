"""The layers that the modules after the cache are built from."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.model.steps import Steps

ATTENTION_RADIUS = 3
CONTRAST_RADIUS_FRAMES = 75


class TemporalConv(nn.Module):
    """A convolution over three steps, with layer norm and ReLU."""

    def __init__(self, n_in: int, n_out: int, dilation: int = 1) -> None:
        super().__init__()
        self.dilation = dilation
        self.linear, self.norm = nn.Linear(3 * n_in, n_out), nn.LayerNorm(n_out)

    def forward(self, x: Steps) -> Steps:
        before, after = neighbours(x.values, self.dilation)
        return x.holding(F.relu(self.norm(self.linear(torch.cat([before, x.values, after], -1)))))


class Embedding(nn.Module):
    """An encoder's features, with their difference from those around, at the network's width."""

    def __init__(self, feature_width: int, steps_per_frame: int, width: int) -> None:
        super().__init__()
        self.radius = CONTRAST_RADIUS_FRAMES * steps_per_frame
        self.project = nn.Linear(2 * feature_width, width)
        self.layers = nn.Sequential(TemporalConv(width, width), TemporalConv(width, width))

    def forward(self, features: Steps) -> Steps:
        dropped = F.dropout(features.with_contrast(self.radius).values, 0.1, self.training)
        projected = features.holding(self.project(dropped))
        return projected.holding(projected.values + self.layers(projected).values)


def neighbours(values: Tensor, distance: int = 1) -> tuple[Tensor, Tensor]:
    padded = F.pad(values, (0, 0, distance, distance))
    return padded[:, : -2 * distance], padded[:, 2 * distance :]


class DepthwiseConv(nn.Module):
    """Mixes each channel with its neighbours in time. It is attention's only sense of order."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            torch.tensor([[0.0], [1.0], [0.0]]) + 0.3 * torch.randn(3, width)
        )

    def forward(self, x: Steps) -> Tensor:
        kernel = self.weight.T[:, None, None]
        mixed = F.conv2d(x.values.mT[:, :, None], kernel, padding=(0, 1), groups=len(kernel))
        return mixed[:, :, 0].mT


class Projection(nn.Module):
    def __init__(self, width: int, n_out: int) -> None:
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(width), DepthwiseConv(width)
        self.linear = nn.Linear(width, n_out)

    def forward(self, x: Steps) -> Tensor:
        return self.linear(self.mix(x.holding(self.norm(x.values))))


class AttentionBlock(nn.Module):
    """Attention among nearby steps, then an MLP. All three inputs are on the same grid."""

    def __init__(self, width: int, n_heads: int, radius: int = ATTENTION_RADIUS) -> None:
        super().__init__()
        self.n_heads, self.radius = n_heads, radius
        self.query, self.key, self.value = (Projection(width, width) for _ in range(3))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.scales = nn.Parameter(torch.full((2, width), 0.2))

    def forward(self, x: Steps, keys: Steps | None = None, values: Steps | None = None) -> Steps:
        """Attend to the keys. They default to the queries, and the values to the keys."""
        keys = keys or x
        q, k, v = self.query(x), self.key(keys), self.value(values or keys)
        attended = local_attention(q, k, v, keys.mask, self.n_heads, self.radius)
        y = torch.addcmul(x.values, self.scales[0], self.merge(attended))
        return x.holding(torch.addcmul(y, self.scales[1], self.mlp(y)))


def local_attention(
    q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor, n_heads: int, radius: int
) -> Tensor:
    """Fused attention on short runs of queries, so that the cost is linear in the length."""
    n_batch, length, width = q.shape
    run = 32 - 2 * ATTENTION_RADIUS
    n_runs, span = -(-length // run), run + 2 * radius
    ticks = torch.arange(span, device=q.device)
    reach = torch.arange(n_runs, device=q.device)[:, None] * run + ticks - radius  # [runs, span]
    inside = reach.clamp(0, length - 1)

    def split_heads(x: Tensor) -> Tensor:
        return x.reshape(n_batch * n_runs, -1, n_heads, width // n_heads).transpose(1, 2)

    known = (key_mask[:, inside] & (reach == inside)).view(-1, 1, 1, span)
    near = (ticks - radius - ticks[:run, None]).abs() <= radius
    attended = F.scaled_dot_product_attention(
        split_heads(F.pad(q, (0, 0, 0, n_runs * run - length))),
        split_heads(k.index_select(1, inside.flatten())),
        split_heads(v.index_select(1, inside.flatten())),
        attn_mask=as_bias(known & near, q.dtype),
    )
    return attended.transpose(1, 2).reshape(n_batch, -1, width)[:, :length]


def as_bias(allowed: Tensor, dtype: torch.dtype) -> Tensor:
    """An attention mask that stays finite for a query with no keys, whose output is masked."""
    return (~allowed).to(dtype) * -1e4
