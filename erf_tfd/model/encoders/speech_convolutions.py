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
    [size], [stride] = conv.kernel_size, conv.stride
    flat = nn.Conv2d(conv.in_channels, conv.out_channels, (1, size), (1, stride), device="meta")
    flat.weight, flat.bias = nn.Parameter(conv.weight[:, :, None]), conv.bias
    return flat.to(memory_format=torch.channels_last)


class ByFourier(nn.Module):
    """The convolution that gives positions. It has 128 taps, which the FFT makes cheap."""

    spectra: Tensor

    def __init__(self, conv: Any) -> None:
        super().__init__()
        [self.n_taps], self.bias = conv.kernel_size, conv.bias
        spectra = torch.fft.rfft(conv.weight.detach(), 2 * self.n_taps).conj_physical()
        # [frequencies, groups, in, out]
        spectra = spectra.unflatten(0, (conv.groups, -1)).permute(3, 0, 2, 1)
        self.register_buffer("spectra", spectra.contiguous(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """[1, channels, steps], padded by half of the taps at each end."""
        n_out = x.shape[2] + 2 * (half := self.n_taps // 2) - self.n_taps + 1
        padded = F.pad(x[0].float(), (half, -n_out % self.n_taps + half + 1))
        blocks = torch.fft.rfft(padded.unfold(1, 2 * self.n_taps, self.n_taps))
        grouped = blocks.unflatten(0, (self.spectra.shape[1], -1)).permute(3, 0, 2, 1)
        mixed = (grouped.contiguous() @ self.spectra).permute(1, 3, 2, 0).flatten(0, 1)
        found = torch.fft.irfft(mixed)[..., : self.n_taps].flatten(1)[:, :n_out]
        return (found + self.bias[:, None])[None]


class _FullPrecision(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, samples: Tensor) -> Tensor:
        with torch.autocast(samples.device.type, enabled=False):
            return self.layer(samples)
