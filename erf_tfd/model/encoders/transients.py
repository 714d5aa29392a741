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


def measure_transients(samples: Tensor, step_samples: int, mask: Tensor | None = None) -> Tensor:
    """[..., steps, WIDTH], from samples of unit variance. The voice's own traces come last.

    Clips that are padded with zeros need a `mask` [clips, steps] of their own steps.
    """
    if mask is None:
        mask = torch.ones_like(samples[..., ::step_samples], dtype=torch.bool)
    hop, moments = step_samples // N_MOMENTS, mask.repeat_interleave(N_MOMENTS, dim=-1)
    power, n_moments = _brief_power(samples, hop), moments.sum(dim=-1, keepdim=True)
    levels = _level_changes(power, moments).mT.reshape(*mask.shape, N_BANDS * N_MOMENTS)
    clicks = [_clicks(samples, hop, hop * n_moments), _top_spikes(power, n_moments)]
    by_step = torch.cat(clicks, dim=-2).unflatten(-1, (-1, N_MOMENTS)).transpose(-3, -2)
    traces = voice.measure_voice(samples, step_samples)
    return torch.cat([levels, by_step.flatten(-2), by_step.amax(dim=-1), traces], dim=-1)


def _brief_power(samples: Tensor, hop: int, n_fft: int = 128) -> Tensor:
    padded = F.pad(samples, ((n_fft - hop) // 2,) * 2)
    window = torch.hann_window(n_fft, device=samples.device)
    spectrum = torch.stft(padded, n_fft, hop, window=window, center=False, return_complex=True)
    return voice.power_of(spectrum[..., 1:, :])


def _level_changes(power: Tensor, moments: Tensor) -> Tensor:
    """[..., bands, moments]: the log power above that of the 60 ms around."""
    levels = (power + 1e-5).log().unflatten(-2, (N_BANDS, -1)).mean(dim=-2)
    return levels - _mean_around(levels, moments, 12)


def _top_spikes(power: Tensor, n_moments: Tensor) -> Tensor:
    """[..., 1, moments]: the highest band's log power above its median over the 60 ms around."""
    level = (power[..., -TOP_BINS:, :].mean(dim=-2) + 1e-7).log()
    around = torch.arange(-12, level.shape[-1] + 12, device=level.device).minimum(n_moments - 1)
    usual = level.gather(-1, around.clamp(min=0)).unfold(-1, 25, 1).median(dim=-1).values
    return F.relu(level - usual - 2)[..., None, :] / 2


def _clicks(samples: Tensor, hop: int, n_samples: Tensor) -> Tensor:
    """[..., bands, moments]: the peaks that remain once the voice's own spectrum is flattened."""
    n_fft = voice.N_FFT
    window = torch.hann_window(n_fft, device=samples.device)
    spectrum = torch.stft(samples, n_fft, window=window, pad_mode="constant", return_complex=True)
    own = torch.arange(spectrum.shape[-1], device=samples.device) * (n_fft // 4) <= n_samples
    power = _mean_around(voice.envelope_of(voice.power_of(spectrum.mT)).mT, own, 1)
    whitened = (spectrum * ((power + 1e-4).rsqrt() * own[..., None, :])).mT.contiguous()
    bands = voice.band_masks(CLICK_BANDS_HZ, samples.device)
    # Scaled so that steady noise comes out with unit variance, and so peaks near 2.
    gains = (bands * window.square().sum() / bands.mean(dim=1, keepdim=True)).sqrt()
    waves = _overlap_add(torch.fft.irfft(whitened[..., None, :, :] * gains[:, None]).mul_(window))
    weights = _overlap_add(own[..., None, :, None] * window.square()).clamp(min=1e-6)
    residual = (waves / weights)[..., n_fft // 2 :][..., : samples.shape[-1]]
    return F.relu(residual.abs().unflatten(-1, (-1, hop)).amax(dim=-1) - 3)


def _mean_around(values: Tensor, mask: Tensor, radius: int) -> Tensor:
    """Average [..., bands, times] over the nearby times that `mask` [..., times] selects."""
    weights = mask[..., None, :].float()
    sums, counts = (F.avg_pool1d(x, 2 * radius + 1, 1, radius) for x in (values * weights, weights))
    return sums / counts.clamp(min=1e-6)


def _overlap_add(frames: Tensor) -> Tensor:
    """Sum [..., frames, samples], a quarter of a frame apart. `torch.istft` takes no mask."""
    *leading, n_frames, n_fft = frames.shape
    sums = frames.new_zeros(*leading, n_frames + 3, n_fft // 4)
    for start, quarter in enumerate(frames.chunk(4, dim=-1)):
        sums[..., start : start + n_frames, :] += quarter
    return sums.flatten(-2)
