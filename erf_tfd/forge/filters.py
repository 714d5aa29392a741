"""Change a sound's spectrum or phase, without moving it in time."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d
from scipy.signal import welch

from erf_tfd.core.clock import SAMPLE_RATE_HZ, SAMPLES_PER_FRAME

HIGHEST_HZ = SAMPLE_RATE_HZ / 2


def equalise(
    samples: np.ndarray, decibels: np.ndarray, hertz: ArrayLike | None = None
) -> np.ndarray:
    """Apply gains at the given frequencies, or else spread evenly over all of them."""
    hertz = np.linspace(0, HIGHEST_HZ, len(decibels)) if hertz is None else hertz
    gains = 10 ** (np.interp(_frequencies(samples), np.asarray(hertz), decibels) / 20)
    return np.fft.irfft(np.fft.rfft(samples) * gains, len(samples))


def change_top(samples: np.ndarray, decibels: float, rng: np.random.Generator) -> np.ndarray:
    """Change the last few hundred hertz, which every resampler treats in its own way."""
    corner = rng.uniform(7000, 7800)
    knee = min(corner + rng.uniform(150, 600), HIGHEST_HZ - 50)
    gains = decibels * np.array([0, 1, rng.uniform(0.6, 1.4)])
    return equalise(samples, gains, [corner, knee, HIGHEST_HZ])


def change_bottom(samples: np.ndarray, decibels: float, rng: np.random.Generator) -> np.ndarray:
    """Change the rumble below the voice."""
    return equalise(samples, np.array([decibels, 0]), [15, rng.uniform(35, 110)])


def rotate_phase(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each pulse of the voice another shape, and leave the spectrum as it is."""
    knots = [0, 150, 300, 600, 1200, 2400, HIGHEST_HZ]
    turns = np.cumsum(rng.normal(0, rng.uniform(0, 0.9), len(knots))) + rng.uniform(-np.pi, np.pi)
    turns[0] = np.pi * round(turns[0] / np.pi)  # Any other turn at 0 Hz would ring for seconds.
    rotations = np.exp(1j * np.interp(_frequencies(samples), knots, turns))
    return np.fft.irfft(np.fft.rfft(samples) * rotations, len(samples))


def match_colour(samples: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Give a sound another's broad spectrum, so that the microphone is no cue."""
    difference = gaussian_filter1d(_spectrum(model) - _spectrum(samples), 4)
    return equalise(samples, np.clip(difference - difference.mean(), -18, 18))


def room_tone(samples: np.ndarray, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Noise like that of the recording's quietest frames."""
    frames = samples[: len(samples) // SAMPLES_PER_FRAME * SAMPLES_PER_FRAME]
    frames = frames.reshape(-1, SAMPLES_PER_FRAME)
    quietest = frames[frames.std(axis=1).argsort()[:4]]
    noise = equalise(rng.normal(size=n_samples), _spectrum(quietest).mean(axis=0))
    return at_level(noise, quietest.std(axis=1).mean())


def at_level(samples: np.ndarray, deviation: float, decibels: float = 0) -> np.ndarray:
    return samples * deviation / (samples.std() + 1e-12) * 10 ** (decibels / 20)


def _spectrum(samples: np.ndarray) -> np.ndarray:
    return 10 * np.log10(welch(samples, nperseg=256)[1] + 1e-14)


def _frequencies(samples: np.ndarray) -> np.ndarray:
    return np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE_HZ)
