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


def fast_convolutions(convolutions: Any) -> nn.Module:
    """Speed the convolutions up. The first stays in fp32: bf16 samples are as noisy as 8-bit."""
    first, *others = convolutions.conv_layers
    if isinstance(first.layer_norm, nn.GroupNorm):
        return _InRuns(first, others)
    convolutions.conv_layers[0] = _FullPrecision(first)
    return convolutions


class _InRuns(nn.Module):
    """The convolutions in short runs, for base models, whose only norm is the first layer's."""

    def __init__(self, first: Any, others: list[Any]) -> None:
        super().__init__()
        self.first = first
        self.others = nn.ModuleList(_as_product(layer.conv) for layer in others)

    def forward(self, samples: Tensor) -> Tensor:
        """[1, samples] to [1, channels, steps]."""
        weight, bias = self._normalising(self._patches(samples[0]).double())
        stride, runs = N_STEPS_AT_ONCE[samples.device.type] * STEP_SAMPLES, []
        for start in range(0, samples.shape[1] - REACH_SAMPLES + 1, stride):
            run = samples[0, start : start + stride + REACH_SAMPLES - STEP_SAMPLES]
            with torch.autocast(samples.device.type, enabled=False):
                x = F.linear(self._patches(run), weight, bias)
            for convolution in self.others:
                x = convolution(self.first.activation(x))
            runs.append(self.first.activation(x))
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


class _AsProduct(nn.Module):
    """A convolution from [steps, channels] to the same layout."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        [self.size], [self.stride], self.bias = conv.kernel_size, conv.stride, conv.bias
        self.weight = nn.Parameter(conv.weight.mT.flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        patches = x.flatten().unfold(0, self.size * x.shape[1], self.stride * x.shape[1])
        return F.linear(patches, self.weight, self.bias)


class _ByWinograd(_AsProduct):
    """Three taps at a stride of two, with a quarter fewer products.

    The outer taps are a filter of two over the even steps, and Winograd's F(4, 2) gives four of its
    outputs from five products (Lavin and Gray, 2016). The sums around them need fp32.
    """

    spread: Tensor
    outer: Tensor
    gather: Tensor

    def __init__(self, conv: Any) -> None:
        super().__init__(conv)
        outer = torch.einsum("pk,oik->pio", _powers(2), conv.weight.detach()[..., ::2].double())
        matrices = {"spread": _powers(5).inverse().T, "outer": outer, "gather": _powers(4).T}
        for name, matrix in matrices.items():
            self.register_buffer(name, matrix.float().contiguous(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_autocast_enabled(x.device.type):
            return super().forward(x)
        n_out = (len(x) - 1) // 2
        tiles = F.pad(x[::2], (0, 0, 0, -n_out % 4)).unfold(0, 5, 4).mT
        products = (self.spread @ tiles).transpose(0, 1) @ self.outer
        outer = (self.gather @ products.transpose(0, 1)).flatten(0, 1)[:n_out]
        return outer.addmm_(x[1:-1:2], self.weight.chunk(3, dim=1)[1].T)


def _powers(n_terms: int) -> Tensor:
    """Build the matrix that evaluates a polynomial at 0, 1, -1, 2 and infinity."""
    finite = torch.vander(torch.tensor([0.0, 1, -1, 2]), n_terms, increasing=True)
    return torch.cat([finite, torch.eye(n_terms)[-1:]]).double()


def _as_product(conv: Any) -> nn.Module:
    suits = (*conv.kernel_size, *conv.stride) == (3, 2) and conv.bias is None
    return _ByWinograd(conv) if suits else _AsProduct(conv)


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
