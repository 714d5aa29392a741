"""Log-mel spectrograms, with four columns to a frame."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.core.clock import SAMPLE_RATE_HZ, SAMPLES_PER_FRAME

N_MELS = 64
COLUMNS_PER_FRAME = 4
HOP = SAMPLES_PER_FRAME // COLUMNS_PER_FRAME


@dataclass(frozen=True)
class LogMel:
    n_fft: int
    range_hz: tuple[float, float]
    floor: float
    slaney: bool = False
    """Slaney's scale with filters of equal area, or else HTK's with filters of equal height."""

    def __call__(self, samples: Tensor) -> Tensor:
        """[columns, mels], each column centred on its own 10 ms."""
        overhang, device = self.n_fft - HOP, samples.device
        padded = F.pad(samples[None], (overhang // 2, overhang - overhang // 2), "reflect")[0]
        window = torch.hann_window(self.n_fft, device=device)
        with torch.autocast(device.type, enabled=False):
            spectrum = torch.stft(
                padded, self.n_fft, HOP, window=window, center=False, return_complex=True
            )
            return (spectrum.abs().square().T @ _filters(self, device) + self.floor).log()


@cache
@torch.inference_mode(False)
def _filters(mel: LogMel, device: torch.device) -> Tensor:
    from transformers.audio_utils import mel_filter_bank

    norm, scale = ("slaney", "slaney") if mel.slaney else (None, "htk")
    n_bins = mel.n_fft // 2 + 1
    filters = mel_filter_bank(n_bins, N_MELS, *mel.range_hz, SAMPLE_RATE_HZ, norm, scale)
    return torch.from_numpy(filters).float().to(device)
