"""Sequences with their masks, and the changes of rate between them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Steps(NamedTuple):
    """A masked sequence. Masked steps, padding or no evidence, are zero and affect no others."""

    values: Tensor
    """[batch, steps, width]"""
    mask: Tensor
    """[batch, steps]"""

    @property
    def length(self) -> int:
        return self.mask.shape[1]

    def to(self, device: torch.device) -> "Steps":
        # A blocking copy would first wait for all that the GPU has been given.
        values, mask = (x.to(device, non_blocking=device.type == "cuda") for x in self)
        return Steps(values.float(), mask)

    def holding(self, values: Tensor) -> "Steps":
        """The same steps with other values."""
        return Steps(values * self.mask[..., None], self.mask)

    def rows(self, chosen: list[int]) -> "Steps":
        return Steps(self.values[chosen], self.mask[chosen])

    def pooled(self, stride: int) -> "Steps":
        """The mean of the unmasked steps in each group."""
        if stride == 1:
            return self
        padding = -self.length % stride
        sums = F.pad(self.values, (0, 0, 0, padding)).unflatten(1, (-1, stride)).sum(dim=2)
        counts = F.pad(self.mask, (0, padding)).unflatten(1, (-1, stride)).sum(dim=2)
        return Steps(sums / counts.clamp(min=1)[..., None], counts > 0)

    def stretched(self, stride: int, onto: "Steps") -> "Steps":
        """Undo `pooled`, by repeating each step."""
        return onto.holding(self.values.repeat_interleave(stride, dim=1)[:, : onto.length])

    def mean_around(self, radius: int) -> Tensor:
        """For each step, the mean of the unmasked steps near it."""
        ticks = torch.arange(self.length, device=self.mask.device)
        first, after = (ticks - radius).clamp(min=0), (ticks + radius + 1).clamp(max=self.length)
        stacked = torch.cat([self.values.float(), self.mask[..., None]], dim=-1)
        totals = F.pad(stacked.cumsum(dim=1), (0, 0, 1, 0))
        nearby = totals.index_select(1, after) - totals.index_select(1, first)
        return nearby[..., :-1] / nearby[..., -1:].clamp(min=1)

    def with_contrast(self, radius: int) -> "Steps":
        """Append each step's difference from its surroundings, which cancels speaker and room."""
        contrast = self.values - self.mean_around(radius)
        return self.holding(torch.cat([self.values, contrast], dim=-1))


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average what the mask selects. It is zero, not NaN, if the mask selects nothing."""
    return (values * mask).sum() / mask.sum().clamp(min=1)
