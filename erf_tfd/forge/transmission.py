"""Put finished sound, forged or not, through the ways in which it reaches a listener."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.signal import fftconvolve

from erf_tfd.forge.acoustics import coloured_noise, plucked_chords, random_gain, reverberate
from erf_tfd.forge.compression import recode_sound, telephone
from erf_tfd.forge.filters import at_level, equalise
from erf_tfd.forge.loading import load_sound
from erf_tfd.forge.recordings import Kind, Recording

Ambience = Mapping[Kind, Sequence[Recording]]
"""Recorded impulse responses and backgrounds. Synthetic ones stand in for those that it lacks."""
Channel = Callable[[np.ndarray, Ambience, np.random.Generator], np.ndarray]


def loudspeaker(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    if (response := _draw(ambience, "loudspeaker", rng)) is not None:
        return _convolve(samples, response, 1.0)
    corner = rng.uniform(200, 600)
    return equalise(samples, np.array([-40, 0, *rng.normal(0, 5, 2)]), [50, corner, 3000, 8000])


def room(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    if (response := _draw(ambience, "room", rng)) is None:
        return reverberate(samples, rng)
    return _convolve(samples, response, rng.uniform(0.1, 0.8))


def music(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    recorded = _draw(ambience, "music", rng) if rng.random() < 0.7 else None
    background = plucked_chords(len(samples), rng) if recorded is None else recorded
    return _mix(samples, background, -rng.uniform(8, 28), rng)


def noise(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    recorded = _draw(ambience, "noise", rng) if rng.random() < 0.6 else None
    background = coloured_noise(len(samples), rng) if recorded is None else recorded
    return _mix(samples, background, -rng.uniform(10, 42), rng)


def filtering(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    return equalise(samples, rng.normal(0, 3.5, 12))


def low_pass(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    corner = rng.choice([7000, rng.uniform(4500, 7400)])
    return equalise(samples, np.array([0, -70]), [corner, corner + rng.uniform(100, 500)])


def clipping(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    limit = np.quantile(abs(samples), rng.uniform(0.95, 0.999)) + 1e-9
    return samples.clip(-limit, limit) if rng.random() < 0.5 else np.tanh(samples / limit)


def phone(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    return telephone(samples, rng)


def codec(samples: np.ndarray, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    return recode_sound(samples, rng)


CHANNEL_SHARES: dict[Channel, float] = {
    loudspeaker: 0.02,
    room: 0.07,
    music: 0.06,
    noise: 0.12,
    filtering: 0.15,
    low_pass: 0.08,
    clipping: 0.04,
    phone: 0.06,
    codec: 0.27,
}
"""In the order in which they are applied."""


def apply_channels(
    samples: np.ndarray, rng: np.random.Generator, ambience: Ambience | None = None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the sound after a random choice of channels, and their names. It keeps its timing."""
    chosen = [channel for channel, share in CHANNEL_SHARES.items() if rng.random() < share]
    for channel in chosen:
        samples = channel(samples, ambience or {}, rng)
    return random_gain(samples, rng), tuple(c.__name__.replace("_", "-") for c in chosen)


def background_alone(n_samples: int, ambience: Ambience, rng: np.random.Generator) -> np.ndarray:
    """Draw music or noise, with no speech over it."""
    add = music if rng.random() < 0.5 else noise
    carrier = rng.normal(size=n_samples)
    return add(carrier, ambience, rng) - carrier


def _draw(ambience: Ambience, kind: Kind, rng: np.random.Generator) -> np.ndarray | None:
    if not (recordings := ambience.get(kind)):
        return None
    return load_sound(recordings[int(rng.integers(len(recordings)))].source)


def _convolve(samples: np.ndarray, response: np.ndarray, wet_share: float) -> np.ndarray:
    """Convolve with a response that starts at its direct sound, so that nothing is delayed."""
    wet = fftconvolve(samples, response[abs(response).argmax() :][: len(samples)])[: len(samples)]
    return (1 - wet_share) * samples + wet_share * at_level(wet, samples.std())


def _mix(
    samples: np.ndarray, background: np.ndarray, decibels: float, rng: np.random.Generator
) -> np.ndarray:
    start = rng.integers(max(1, len(background) - len(samples)))
    return samples + at_level(np.resize(background[start:], len(samples)), samples.std(), decibels)
