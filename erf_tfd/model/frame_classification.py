"""The frame classification module: a logistic regression for each modality, and late fusion."""

from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn

from erf_tfd.model.steps import Steps


class FrameClassifier(nn.Module):
    def __init__(self, width: int, bias: float = 0.0) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 1)
        nn.init.constant_(self.linear.bias, bias)

    def forward(self, x: Steps) -> Steps:
        """One logit a step, at the modality's own rate."""
        return x.holding(self.linear(x.values))


def late_fusion(frame_logits: Iterable[Steps], method: Literal["mean", "confidence"]) -> Tensor:
    """The anomaly score [batch, frames], from the modalities that a frame has; NaN with none."""
    logits, masks = (torch.stack(parts) for parts in zip(*frame_logits, strict=True))
    probabilities = logits[..., 0].sigmoid()
    # Confidence of a forgery: a genuine picture is no evidence for the sound, nor the reverse.
    weights = masks * (probabilities + 1e-6 if method == "confidence" else 1.0)
    return (weights * probabilities).sum(dim=0) / weights.sum(dim=0)
