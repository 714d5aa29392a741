"""Traces in the voice and the channel that a speech model has learnt to ignore.

Within one genuine recording they hardly change. A generator has its own band edges, gives the
voice's pulses its own shape, and blurs the higher harmonics.
"""

from functools import cache
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.core.clock import SAMPLE_RATE_HZ

Bands = tuple[tuple[int, int], ...]

N_FFT, WINDOW_SAMPLES = 1024, 768
VOICE_BANDS_HZ = tuple(pairwise((90, 500, 1000, 2000, 3000, 4500, 7000)))
LOW_BANDS_HZ = tuple(pairwise((0, 20, 50, 90)))
TOP_BANDS_HZ = tuple(pairwise((6400, 7000, 7250, 7450, 7600, 7720, 7830, 7920, 8001)))
PULSE_BANDS_HZ = ((60, 600), (60, 1200), (300, 2000), (60, 4000), (2000, 4000))
PITCH_LAGS = slice(36, 256)
"""From 440 Hz down to 63 Hz."""
WIDTH = (
    3 * len(VOICE_BANDS_HZ)
    + len(LOW_BANDS_HZ)
    + 2 * len(TOP_BANDS_HZ)
    - 2
    + 4 * len(PULSE_BANDS_HZ)
)


def measure_voice(samples: Tensor, step_samples: int) -> Tensor:
    """[..., steps, WIDTH], each near unit size, from samples of unit variance."""
    window = torch.hann_window(WINDOW_SAMPLES, device=samples.device)
    padded = F.pad(samples, ((WINDOW_SAMPLES - step_samples) // 2,) * 2)
    with torch.autocast(samples.device.type, enabled=False):
        steps = padded.unfold(-1, WINDOW_SAMPLES, step_samples) * window
        spectrum = torch.fft.rfft(steps.flatten(0, -2), N_FFT)
        power = power_of(spectrum) + 1e-7
        envelope = envelope_of(power)
        parts = _levels(power), _harmonics(power / envelope), _pulses(spectrum, envelope, window)
    return torch.cat(parts, dim=1).unflatten(0, steps.shape[:-1])


def power_of(values: Tensor) -> Tensor:
    return values.real.square() + values.imag.square()  # `abs` takes a slow square root.


def envelope_of(power: Tensor) -> Tensor:
    """[..., steps, bins], smoothed over 270 Hz, which hides the harmonics."""
    return F.pad(power, (8, 8), "reflect").unfold(-1, 17, 1).mean(dim=-1)


def _levels(power: Tensor) -> Tensor:
    """Measure the bands' levels. The top ones are relative, which leaves the shape of the edge."""
    top = _means(power, TOP_BANDS_HZ).log()
    broad = _means(power, LOW_BANDS_HZ + VOICE_BANDS_HZ).log() / 4
    return torch.cat([broad, (top[:, 1:] - top[:, :1]) / 2, top.diff(dim=1)], dim=1)


def _harmonics(fine: Tensor) -> Tensor:
    """In each band: how flat the fine structure is, and how well it repeats at the pitch."""
    likeness = torch.fft.irfft(fine[:, None] * band_masks(VOICE_BANDS_HZ, fine.device))
    likeness = likeness[..., PITCH_LAGS] / likeness[..., :1]
    period = likeness[:, :3].sum(dim=1, keepdim=True).argmax(dim=2, keepdim=True)
    near = period + torch.arange(-1, 2, device=fine.device)
    at_pitch = likeness.take_along_dim(near.clamp(0, likeness.shape[2] - 1), dim=2).amax(dim=2)
    return torch.cat([2 * _means(fine.log(), VOICE_BANDS_HZ) + 1, 4 * at_pitch - 1], dim=1)


def _pulses(spectrum: Tensor, envelope: Tensor, window: Tensor) -> Tensor:
    """In each band: the sharpness and phase of the pulses, with the throat's filter undone."""
    cepstrum = torch.fft.irfft(envelope.log())[:, :40]  # One side only: the filter is causal.
    cepstrum[:, 0] /= 2
    undo = -torch.fft.rfft(cepstrum, N_FFT)
    turn, gain = undo.imag.contiguous(), undo.real.contiguous().exp()  # A complex `exp` is slow.
    source = spectrum * torch.complex(gain * turn.cos(), gain * turn.sin())
    # These bands end at 4 kHz, so every second sample holds all of them.
    bands = source[:, None, :-1] * band_masks(PULSE_BANDS_HZ, source.device)[:, :-1]
    middle = slice(WINDOW_SAMPLES // 8, 3 * WINDOW_SAMPLES // 8)
    waves = torch.fft.ifft(bands)[..., middle] / window[::2][middle]
    energy = power_of(waves) + 1e-12
    mean = energy.mean(dim=2, keepdim=True)
    energy = energy / mean
    phase = (waves * (energy * mean.rsqrt())).mean(dim=2)
    sharpness = energy.square().mean(dim=2).log(), (energy + 1e-3).log().mean(dim=2)
    return 2 * torch.cat([sharpness[0] - 0.7, sharpness[1] + 0.6, phase.real, phase.imag], dim=1)


@cache
@torch.inference_mode(False)
def band_masks(bands: Bands, device: torch.device) -> Tensor:
    """Mark the bins of each band, as [bands, bins]."""
    hertz = torch.fft.rfftfreq(N_FFT, 1 / SAMPLE_RATE_HZ, device=device)
    return torch.stack([(low <= hertz) & (hertz < high) for low, high in bands]).float()


def _means(values: Tensor, bands: Bands) -> Tensor:
    masks = band_masks(bands, values.device)
    return values @ masks.T / masks.sum(dim=1)
