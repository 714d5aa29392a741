"""The classification and regression head: ActionFormer's, shared by the pyramid's levels."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.model.layers import TemporalConv
from erf_tfd.model.steps import Steps


@dataclass(frozen=True)
class Points:
    """The steps of every level in one row. Times count the modality's finest steps."""

    centres: Tensor
    """[points]"""
    strides: Tensor
    """[points]"""
    mask: Tensor
    """[batch, points]"""
    logits: Tensor
    """[batch, points]"""
    segments: Tensor
    """[batch, points, 2]: each point's start and end, which lie on no grid."""


class Head(nn.Module):
    def __init__(self, width: int, n_cues: int, n_levels: int) -> None:
        super().__init__()
        self.cues = nn.Linear(n_cues, width)
        self.class_tower = nn.Sequential(TemporalConv(width, width), TemporalConv(width, width))
        self.offset_tower = nn.Sequential(TemporalConv(width, width), TemporalConv(width, width))
        self.classify, self.regress = nn.Linear(width, 1), nn.Linear(width, 2)
        self.scales = nn.Parameter(torch.ones(n_levels + 1))
        nn.init.constant_(self.classify.bias, -math.log(99))
        nn.init.constant_(self.regress.bias, 3.0)

    def forward(self, levels: list[Steps], cues: Steps) -> Points:
        """Predict at each point. `cues` has the frame scores and fused map, at the finest rate."""
        cues = cues.holding(self.cues(cues.values))
        values, masks, strides, centres, scales = [], [], [], [], []
        for index, level in enumerate(levels):
            # One masked step between levels lets a single pass serve them all.
            values.append(F.pad(level.values + cues.pooled(1 << index).values, (0, 0, 0, 1)))
            masks.append(F.pad(level.mask, (0, 1)))
            ticks = torch.arange(level.length + 1, device=level.mask.device)
            strides.append(torch.full_like(ticks, 1 << index))
            centres.append((ticks + 0.5) * (1 << index))
            scales.append(self.scales[index] * strides[-1])
        row, centre = Steps(torch.cat(values, dim=1), torch.cat(masks, dim=1)), torch.cat(centres)
        logits = self.classify(self.class_tower(row).values)[..., 0].float()
        offsets = F.softplus(self.regress(self.offset_tower(row).values).float())
        left, right = (offsets * torch.cat(scales)[:, None]).unbind(dim=-1)
        segments = torch.stack([centre - left, centre + right], dim=-1)
        return Points(centre, torch.cat(strides), row.mask, logits, segments)
