"""The feature enhancement module: UMMAFormer's parallel cross-attention pyramid."""

from torch import nn

from erf_tfd.model.layers import ATTENTION_RADIUS, AttentionBlock, Projection
from erf_tfd.model.steps import Steps


class FeatureEnhancement(nn.Module):
    """A pyramid whose full-rate and shrinking streams cross-attend. Level l has stride 2**l."""

    def __init__(self, width: int, n_heads: int, n_levels: int, window_steps: int) -> None:
        super().__init__()
        # The coarsest level sees the whole window.
        radii = [ATTENTION_RADIUS] * (n_levels - 1) + [max(1, window_steps >> n_levels)]
        self.shrink = nn.ModuleList(AttentionBlock(width, n_heads, radius) for radius in radii)
        self.to_full = nn.ModuleList(AttentionBlock(width, n_heads) for _ in radii)
        self.to_coarse = nn.ModuleList(AttentionBlock(width, n_heads) for _ in radii[1:])
        self.laterals = nn.ModuleList(Projection(width, width) for _ in range(n_levels + 1))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.laterals)

    def forward(self, x: Steps) -> list[Steps]:
        full, coarse, levels = x, x, []
        for index, (shrink, to_full) in enumerate(zip(self.shrink, self.to_full, strict=True)):
            stride = 2 << index
            coarse = shrink(coarse.pooled(2))
            levels.append(coarse)
            full = to_full(full, coarse.stretched(stride, full))
            if index < len(self.to_coarse):
                coarse = self.to_coarse[index](coarse, full.pooled(stride))
        return self._top_down([full, *levels])

    def _top_down(self, levels: list[Steps]) -> list[Steps]:
        merged: list[Steps] = []
        for level, lateral, norm in reversed(
            [*zip(levels, self.laterals, self.norms, strict=True)]
        ):
            values = lateral(level)
            if merged:
                values = values + merged[0].stretched(2, level).values
            merged.insert(0, level.holding(norm(values)))
        return merged
