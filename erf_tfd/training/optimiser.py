"""Adam on a one-cycle schedule, with clipped gradients and a moving average of the weights."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from erf_tfd.errors import ErfTfdError
from erf_tfd.settings.schema import TrainingSettings

WARM_UP_SHARE = 0.05


class Optimiser:
    def __init__(
        self,
        module: nn.Module,
        peak_rate: float,
        n_steps: int,
        settings: TrainingSettings,
        rate_factors: Mapping[str, float] | None = None,
    ) -> None:
        learners = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self._parameters: list[Tensor] = list(learners.values())
        self._peak_rate, self._n_steps, self._decay = peak_rate, n_steps, settings.average_decay
        self._average = [parameter.detach().clone() for parameter in self._parameters]
        alike = defaultdict(list)
        for name, parameter in learners.items():
            factor = (rate_factors or {}).get(name.partition(".")[0], 1)
            alike[factor, settings.weight_decay * (parameter.ndim > 1)].append(parameter)
        groups = [
            {"params": own, "factor": factor, "weight_decay": decay}
            for (factor, decay), own in alike.items()
        ]
        self._adam = torch.optim.Adam(
            groups,
            betas=(0.9, 0.98),
            fused=True,
            decoupled_weight_decay=settings.decoupled_weight_decay,
        )

    def rate(self, step: int) -> float:
        rising = (step + 1) / (WARM_UP_SHARE * self._n_steps + 1)
        return self._peak_rate * min(rising, 0.5 + 0.5 * math.cos(math.pi * step / self._n_steps))

    def step(self, loss: Tensor, step: int) -> None:
        loss.backward()
        if not nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True).isfinite():
            raise ErfTfdError("training diverged: lower the learning rate")
        for group in self._adam.param_groups:
            group["lr"] = group["factor"] * self.rate(step)
        self._adam.step()
        self._adam.zero_grad()
        # Early on the average is short, or the random start would linger in it.
        decay = min(self._decay, step / (step + 10))
        get_ema_multi_avg_fn(decay)(self._average, self._parameters, step)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the module the averaged weights for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for index, parameter in enumerate(self._parameters):
            parameter.data, self._average[index] = self._average[index], parameter.data

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "average": self._average}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state["adam"])
        for own, stored in zip(self._average, state["average"], strict=True):
            own.copy_(stored)
