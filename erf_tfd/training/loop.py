"""The optimiser and the batches that both stages of training use."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from erf_tfd.errors import ErfTfdError


class Optimiser:
    """AdamW on a one-cycle schedule, with clipped gradients."""

    def __init__(self, module: nn.Module, rate: float, weight_decay: float, n_steps: int) -> None:
        self._parameters = list(module.parameters())
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1], "weight_decay": weight_decay},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._adam = torch.optim.AdamW(groups, rate, betas=(0.9, 0.98), fused=True)
        warm_up = 0.05 * n_steps
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._adam,
            lambda step: min(
                (step + 1) / (warm_up + 1), 0.5 + 0.5 * np.cos(np.pi * step / n_steps)
            ),
        )

    def step(self, loss: Tensor) -> float:
        if not loss.isfinite():
            raise ErfTfdError("training diverged: lower the learning rate")
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        self._adam.step()
        self._adam.zero_grad()
        self._schedule.step()
        return loss.item()


def batches_by_length(
    lengths: Sequence[int], size: int, rng: np.random.Generator
) -> list[list[int]]:
    """Shuffled batches of indices, each of clips about as long, so that little is padding."""
    order = np.argsort(np.array(lengths) * rng.uniform(0.85, 1.15, len(lengths))).tolist()
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    return [batches[index] for index in rng.permutation(len(batches))]


def random_stretch(n_frames: int, longest: int, rng: np.random.Generator) -> range:
    start = int(rng.integers(max(0, n_frames - longest) + 1))
    return range(start, min(n_frames, start + longest))
