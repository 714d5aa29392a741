"""Sudden changes in the sound, at a finer grain than a speech model keeps.

A splice lasts a sample or two. It shows here, and so does its place within a 20 ms step.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

N_BANDS = 8
N_MOMENTS = 8
"""In each step."""
WIDTH = N_BANDS * N_MOMENTS
FFT_SAMPLES = 128
SURROUNDING_MOMENTS = 25


def measure_transients(samples: Tensor, step_samples: int) -> Tensor:
    """[steps, 64]: for each moment and band, the log power above that of its surroundings."""
    hop = step_samples // N_MOMENTS
    padded = F.pad(samples, ((FFT_SAMPLES - hop) // 2,) * 2)
    window = torch.hann_window(FFT_SAMPLES, device=samples.device)
    spectrum = torch.stft(
        padded, FFT_SAMPLES, hop, window=window, center=False, return_complex=True
    )
    levels = (spectrum[1:].abs().square() + 1e-5).log().unflatten(0, (N_BANDS, -1)).mean(dim=1)
    usual = F.avg_pool1d(
        levels, SURROUNDING_MOMENTS, 1, SURROUNDING_MOMENTS // 2, count_include_pad=False
    )
    return (levels - usual).T.reshape(-1, WIDTH)
