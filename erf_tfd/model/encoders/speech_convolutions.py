"""A speech model's convolutions, which are most of its cost, in a faster form."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STEP_SAMPLES = 320
REACH_SAMPLES = 400
"""A step reads this many samples, and advances by the other."""
N_STEPS_AT_ONCE = {"cpu": 100, "cuda": 10_000}
"""The first layer gives 6 MB for each second. In short runs that stays in a processor's cache."""


def faster(convolutions: Any) -> nn.Module:
    """Samples rounded to bf16 are as noisy as 8-bit sound, so the first layer stays in fp32."""
    first, *others = convolutions.conv_layers
    if isinstance(first.layer_norm, nn.GroupNorm):
        return _InRuns(first, others)
    convolutions.conv_layers[0] = _FullPrecision(first)
    return convolutions


class _InRuns(nn.Module):
    """For the base models, whose only norm is the first layer's, over all of time."""

    def __init__(self, first: Any, others: list[Any]) -> None:
        super().__init__()
        self.first = first
        self.others = nn.ModuleList(_channels_last(layer.conv) for layer in others)

    def forward(self, samples: Tensor) -> Tensor:
        """[1, samples] to [1, channels, steps]."""
        weight, bias = self._normalising(self._patches(samples[0]).double())
        stride, runs = N_STEPS_AT_ONCE[samples.device.type] * STEP_SAMPLES, []
        for start in range(0, samples.shape[1] - REACH_SAMPLES + 1, stride):
            run = samples[0, start : start + stride + REACH_SAMPLES - STEP_SAMPLES]
            with torch.autocast(samples.device.type, enabled=False):
                x = F.linear(self._patches(run), weight, bias)[None, None].permute(0, 3, 1, 2)
            for convolution in self.others:
                x = convolution(self.first.activation(x))
            runs.append(self.first.activation(x)[0, :, 0].T)
        return torch.cat(runs).T[None]

    def _patches(self, samples: Tensor) -> Tensor:
        return samples.unfold(0, *self.first.conv.kernel_size, *self.first.conv.stride)

    def _normalising(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer with its norm folded in. It is linear, so the input gives the spread."""
        weight, norm = self.first.conv.weight[:, 0].double(), self.first.layer_norm
        centred = patches - (mean := patches.mean(dim=0))
        variances = (weight @ (centred.T @ centred / len(patches)) * weight).sum(dim=1)
        weight = weight * (norm.weight * (variances + norm.eps).rsqrt())[:, None]
        return weight.float(), (norm.bias - weight @ mean).float()


def _channels_last(conv: Any) -> nn.Module:
    """torch has that layout only in two dimensions."""
    sizes = conv.in_channels, conv.out_channels, (1, *conv.kernel_size), (1, *conv.stride)
    flat = nn.Conv2d(*sizes, device="meta")
    flat.weight, flat.bias = nn.Parameter(conv.weight[:, :, None]), conv.bias
    return flat.to(memory_format=torch.channels_last)


class _FullPrecision(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, samples: Tensor) -> Tensor:
        with torch.autocast(samples.device.type, enabled=False):
            return self.layer(samples)
