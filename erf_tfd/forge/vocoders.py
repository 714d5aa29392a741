"""Rebuild speech from a compact description of it, as the last stage of any generator does."""

import warnings

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from erf_tfd.core.clock import SAMPLE_RATE_HZ


def mel_vocoder(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keep a mel spectrogram, and recover a waveform from it by fast Griffin-Lim."""
    n_fft = int(rng.choice([400, 512, 768, 1024]))
    hop, window = n_fft // 4, torch.hann_window(n_fft)

    def analyse(wave: torch.Tensor) -> torch.Tensor:
        return torch.stft(wave, n_fft, hop, window=window, pad_mode="constant", return_complex=True)

    def synthesise(phase: torch.Tensor) -> torch.Tensor:
        return torch.istft(torch.polar(magnitude, phase), n_fft, hop, window=window, length=n)

    n, spectrum = len(samples), analyse(torch.from_numpy(samples))
    filters = _mel_filters(n_fft // 2 + 1, int(rng.integers(40, 90)))
    log_mel = np.log(filters @ spectrum.abs().numpy() + 1e-6)
    # Generators predict a spectrogram that is smoother than the truth, and not quite right.
    log_mel = gaussian_filter1d(log_mel, rng.uniform(0.1, 0.9), axis=1)
    log_mel += rng.uniform(0, 0.5) * gaussian_filter1d(rng.normal(size=log_mel.shape), 1.5, axis=1)
    linear = np.linalg.pinv(filters, rcond=1e-2) @ np.exp(log_mel)
    magnitude = torch.from_numpy(linear).float().clamp(min=1e-6)

    # Starting near the true phase gives the cleaner sound of a neural vocoder.
    scatter = rng.choice([0.5, 1.5, 10.0]) * rng.normal(size=spectrum.shape)
    phase, previous = spectrum.angle() + torch.from_numpy(scatter).float(), 0 * spectrum
    for _ in range(rng.integers(6, 32)):
        rebuilt = analyse(synthesise(phase))
        phase, previous = (rebuilt - 0.49 * previous).angle(), rebuilt
    return synthesise(phase).numpy()


def _mel_filters(n_bins: int, n_mels: int) -> np.ndarray:
    mels = np.log1p(np.linspace(0, SAMPLE_RATE_HZ / 2, n_bins) / 700)
    centres, spacing = np.linspace(0, mels[-1], n_mels, retstep=True)
    triangles = np.maximum(0, 1 - abs(mels - centres[:, None]) / spacing)
    return triangles / (triangles.sum(axis=1, keepdims=True) + 1e-9)


def world_vocoder(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keep pitch, envelope and breathiness (Morise et al., 2016), and alter them a little."""
    with warnings.catch_warnings(action="ignore"):  # It imports a deprecated module.
        import pyworld

    pitch, envelope, breathiness = pyworld.wav2world(samples.astype(float), SAMPLE_RATE_HZ)
    if rng.random() < 0.4:
        pitch *= np.exp(rng.normal(0, 0.06))
        envelope = np.exp(gaussian_filter1d(np.log(envelope), rng.uniform(0.3, 2.5), axis=0))
    rebuilt = pyworld.synthesize(pitch, envelope, breathiness, SAMPLE_RATE_HZ)
    return np.resize(rebuilt, len(samples)).astype(np.float32)
