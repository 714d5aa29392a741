"""wav2vec2's architecture at any size, with attention over nearby steps and a mask for padding."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.model.encoders.speech_convolutions import PADDING_SAMPLES, STEP_SAMPLES
from erf_tfd.model.layers import as_bias
from erf_tfd.settings.schema import SpeechNetworkSettings

FIRST_TAPS, FIRST_STRIDE = 10, 5
LATER_TAPS = (3, 3, 3, 3, 2, 2)
"""Each of these convolutions halves the rate."""
HEAD_WIDTH = 64
N_POSITION_GROUPS = 16


class SpeechNetwork(nn.Module):
    def __init__(self, settings: SpeechNetworkSettings, n_layers: int) -> None:
        super().__init__()
        self.radius, widths, width = settings.radius_steps, settings.conv_widths, settings.width
        self.filters = _Filters(widths[0])
        self.convolutions = nn.ModuleList(
            nn.Linear(n_taps * n_in, n_out)
            for n_taps, (n_in, n_out) in zip(LATER_TAPS, pairwise(widths), strict=True)
        )
        self.project = nn.Sequential(nn.LayerNorm(widths[-1]), nn.Linear(widths[-1], width))
        n_taps = settings.n_position_taps
        self.positions = nn.Conv1d(width, width, n_taps, 1, n_taps // 2, groups=N_POSITION_GROUPS)
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(_Layer(settings) for _ in range(n_layers))

    def forward(self, samples: Tensor, mask: Tensor) -> list[Tensor]:
        """[clips, samples] to [clips, steps, width], before the layers and after each.

        `mask` [clips, steps] marks the steps that are heard. Padding must be zeros.
        """
        x = self.filters(F.pad(samples, (PADDING_SAMPLES, PADDING_SAMPLES)), mask)
        for n_taps, convolution in zip(LATER_TAPS, self.convolutions, strict=True):
            width = x.shape[2]
            x = convolution(F.gelu(x).flatten(1).unfold(1, n_taps * width, 2 * width).contiguous())
        x = self.project(F.gelu(x)) * mask[..., None]
        states = [self.norm(x + F.gelu(self.positions(x.mT)[..., : x.shape[1]]).mT)]
        ticks = torch.arange(mask.shape[1], device=mask.device)
        allowed = ((ticks[:, None] - ticks).abs() <= self.radius) & mask[:, None, None]
        bias = as_bias(allowed, x.dtype)
        for layer in self.layers:
            states.append(layer(states[-1], bias))
        return states


class _Filters(nn.Module):
    """The first convolution, with each filter's output brought to unit variance over the window."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width, FIRST_TAPS))
        self.gain, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, samples: Tensor, mask: Tensor) -> Tensor:
        patches = samples.unfold(1, FIRST_TAPS, FIRST_STRIDE)
        heard = mask.repeat_interleave(STEP_SAMPLES // FIRST_STRIDE, dim=1)[..., None].double()
        own, shares = patches[:, : heard.shape[1]].double(), F.normalize(heard, p=1, dim=1)
        # The filters are linear, so the input gives their spread, and the norm folds into them.
        centred = own - (mean := shares.mT @ own)
        weight = self.weight.double().T
        variances = ((centred * shares).mT @ centred @ weight * weight).sum(dim=1, keepdim=True)
        weight = weight * self.gain * (variances + 1e-5).rsqrt()
        dtype = torch.get_autocast_dtype(kind := samples.device.type)
        with torch.autocast(kind, enabled=False):  # bf16 samples are as noisy as 8-bit ones.
            x = torch.baddbmm((self.bias - mean @ weight).float(), patches, weight.float())
        return x.to(dtype) if torch.is_autocast_enabled(kind) else x


class _Layer(nn.Module):
    def __init__(self, settings: SpeechNetworkSettings) -> None:
        super().__init__()
        width, inner = settings.width, settings.n_heads * HEAD_WIDTH
        self.attend, self.merge = nn.Linear(width, 3 * inner), nn.Linear(inner, width)
        self.widen = nn.Linear(width, settings.mlp_width)
        self.narrow = nn.Linear(settings.mlp_width, width)
        self.attended_norm, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        q, k, v = self.attend(x).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, bias.to(q.dtype))
        x = self.attended_norm(x + self.merge(attended.transpose(1, 2).flatten(2)))
        return self.norm(x + self.narrow(F.gelu(self.widen(x))))
