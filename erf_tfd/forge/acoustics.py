"""Give a recording, forged or not, another speaker, room and microphone."""

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.signal import fftconvolve, istft, resample, stft

from erf_tfd.core.clock import SAMPLE_RATE_HZ
from erf_tfd.forge.filters import at_level, change_bottom, change_top, equalise, rotate_phase


def change_speed(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Play recordings [..., samples] faster or slower: in effect, another speaker."""
    # Slower sound lacks the highest frequencies, so it is the rarer.
    stretch = rng.uniform(1, 1.12) if rng.random() < 0.2 else rng.uniform(0.84, 1)
    return resample(samples, round(samples.shape[-1] * stretch), axis=-1).astype(np.float32)


def simulate_recording(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate another room and microphone, which a generator then has to render too."""
    if rng.random() < 0.12:
        samples = reverberate(samples, rng)
    elif rng.random() < 0.45:
        samples = _studio_processing(samples, rng)
    if rng.random() < 0.6:
        samples = rotate_phase(equalise(samples, rng.normal(0, 3.5, 12)), rng)
    if rng.random() < 0.25:
        samples = samples + at_level(
            coloured_noise(len(samples), rng), samples.std(), -rng.uniform(15, 50)
        )
    if rng.random() < 0.45:
        rumble = equalise(rng.normal(size=len(samples)), np.array([0, -40, -90]), [10, 130, 900])
        samples = samples + at_level(rumble, samples.std(), -rng.uniform(8, 35))
    if rng.random() < 0.25:
        samples = change_bottom(samples, -rng.uniform(5, 30), rng)
    if rng.random() < 0.6:
        samples = change_top(samples, -rng.uniform(3, 30), rng)
    return random_gain(samples, rng)


def random_gain(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (samples * rng.uniform(0.1, 0.95) / (abs(samples).max() + 1e-9)).astype(np.float32)


def _studio_processing(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn the room down, as noise reduction does, and leave a faint hiss."""
    spectrum = stft(samples, nperseg=512, noverlap=384)[2]
    power = uniform_filter(abs(spectrum) ** 2, (5, 3)).clip(1e-20)
    room = rng.uniform(2, 6) * np.quantile(power, 0.12, axis=1, keepdims=True)
    gains = np.maximum(power / (power + room), rng.uniform(0.05, 0.3))
    quiet = istft(spectrum * gains, nperseg=512, noverlap=384)[1][: len(samples)]
    return quiet + at_level(rng.normal(size=len(quiet)), quiet.std(), -rng.uniform(45, 65))


def reverberate(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    ticks = np.arange(SAMPLE_RATE_HZ // 4)
    echo = rng.normal(size=len(ticks)) * np.exp(-ticks / rng.uniform(150, 900))
    echo *= rng.uniform(0.1, 0.7) / np.linalg.norm(echo)
    return samples + fftconvolve(samples, echo)[: len(samples)]


def coloured_noise(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    return equalise(rng.normal(size=n_samples), np.cumsum(rng.normal(-2, 2.5, 16)))


def plucked_chords(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Synthesise plucked chords, each with a drum's tap."""
    seconds = np.arange(int(rng.uniform(0.25, 0.8) * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    envelope = (1 - np.exp(-seconds / 0.005)) * np.exp(-seconds / rng.uniform(0.1, 0.6))
    envelope *= np.minimum(1, seconds[::-1] / 0.02)
    overtones, dullness, drum = np.arange(1, 7), rng.uniform(0.7, 2), rng.uniform(0, 0.6)
    beats = []
    for _ in range(n_samples // len(seconds) + 1):
        notes = 110 * 2 ** ((rng.integers(18) + np.array([0, rng.integers(3, 5), 7])) / 12)
        waves = np.sin(2 * np.pi * seconds[:, None, None] * np.outer(notes, overtones))
        tap = drum * rng.normal(size=len(seconds)) * np.exp(-seconds / 0.02)
        beats.append(envelope * (waves.sum(axis=1) @ overtones**-dullness) + tap)
    return np.concatenate(beats)[:n_samples]
