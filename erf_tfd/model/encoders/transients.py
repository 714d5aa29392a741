"""Sudden changes in the sound, at a finer grain than a speech model keeps.

A splice lasts a sample or two. It shows here, and so does its place within a 20 ms step.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.model.encoders import voice

N_MOMENTS = 8
"""In each step."""
N_BANDS = 4
CLICK_BANDS_HZ = ((0, 7800), (3000, 7800), (5500, 7800), (7400, 8001))
TOP_BINS = 4
"""Above 7.5 kHz, where a resampled recording has next to nothing and a splice has a click."""
WIDTH = N_BANDS * N_MOMENTS + (len(CLICK_BANDS_HZ) + 1) * (N_MOMENTS + 1) + voice.WIDTH


def measure_transients(samples: Tensor, step_samples: int) -> Tensor:
    """[steps, WIDTH], from samples of unit variance. The voice's own traces come last."""
    hop = step_samples // N_MOMENTS
    power = _brief_power(samples, hop)
    levels = _level_changes(power).T.reshape(-1, N_BANDS * N_MOMENTS)
    clicks = torch.cat([_clicks(samples, hop), _top_spikes(power)])
    clicks = clicks.unflatten(1, (-1, N_MOMENTS)).transpose(0, 1)
    traces = voice.measure_voice(samples, step_samples)
    return torch.cat([levels, clicks.flatten(1), clicks.amax(dim=2), traces], dim=1)


def _brief_power(samples: Tensor, hop: int, n_fft: int = 128) -> Tensor:
    padded = F.pad(samples, ((n_fft - hop) // 2,) * 2)
    window = torch.hann_window(n_fft, device=samples.device)
    spectrum = torch.stft(padded, n_fft, hop, window=window, center=False, return_complex=True)
    return voice.power_of(spectrum[1:])


def _level_changes(power: Tensor) -> Tensor:
    """[bands, moments]: the log power above that of the 60 ms around."""
    levels = (power + 1e-5).log().unflatten(0, (N_BANDS, -1)).mean(dim=1)
    return levels - F.avg_pool1d(levels, 25, 1, 12, count_include_pad=False)


def _top_spikes(power: Tensor) -> Tensor:
    """[1, moments]: the highest band's log power above its median over the 60 ms around."""
    level = (power[-TOP_BINS:].mean(dim=0, keepdim=True) + 1e-7).log()
    usual = F.pad(level, (12, 12), "replicate").unfold(1, 25, 1).median(dim=2).values
    return F.relu(level - usual - 2) / 2


def _clicks(samples: Tensor, hop: int) -> Tensor:
    """[bands, moments]: the peaks that remain once the voice's own spectrum is flattened."""
    n_fft = voice.N_FFT
    window = torch.hann_window(n_fft, device=samples.device)
    spectrum = torch.stft(samples, n_fft, window=window, pad_mode="constant", return_complex=True)
    power = voice.envelope_of(voice.power_of(spectrum).T).T
    power = F.avg_pool1d(power, 3, 1, 1, count_include_pad=False)
    bands = voice.band_masks(CLICK_BANDS_HZ, samples.device)
    # Scaled so that steady noise comes out with unit variance, and so peaks near 2.
    gains = (bands * window.square().sum() / bands.mean(dim=1, keepdim=True)).sqrt()
    flat = spectrum * ((power + 1e-4).rsqrt() * gains[..., None])
    residual = torch.istft(flat, n_fft, window=window, length=len(samples))
    return F.relu(residual.abs().unflatten(1, (-1, hop)).amax(dim=2) - 3)
