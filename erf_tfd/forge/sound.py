"""Replace stretches of speech, and vary the recording around them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import fftconvolve, resample_poly, welch

from erf_tfd.clock import SAMPLE_RATE_HZ, SAMPLES_PER_FRAME, Span
from erf_tfd.forge.synthesis import speak
from erf_tfd.forge.vocoders import mel_vocoder, world_vocoder

GENERATOR_SHARES = {"mel": 0.45, "world": 0.3, "piper": 0.25}
OTHER_WORDS_SHARES = {"faded": 0.25, "hard": 0.7}
"""How often a vocoder is given other words of the recording, and not the words that it replaces."""
CONTEXT_SAMPLES = SAMPLE_RATE_HZ // 10
"""Rendered on either side of a span, so that the generator's own edges stay out of the clip."""


def speaking(samples: np.ndarray) -> np.ndarray:
    """Which frames hold speech. A forged pause could not be heard, so none is made."""
    levels = samples.reshape(-1, SAMPLES_PER_FRAME).std(axis=1)
    return levels > 0.1 * np.percentile(levels, 90)


def forge_sound(
    samples: np.ndarray,
    spans: Sequence[Span],
    generator: str,
    rng: np.random.Generator,
    sentences: Sequence[str] = (),
    joins: Literal["faded", "hard"] = "faded",
) -> np.ndarray:
    """A faded join is short, is centred on the labelled boundary, and leaves no click."""
    padded = np.pad(samples, CONTEXT_SAMPLES)
    forged = padded.copy()
    for span in spans:
        start, end = (round(seconds * SAMPLE_RATE_HZ) for seconds in span)
        region = slice(start, end + 2 * CONTEXT_SAMPLES)
        original = padded[region]
        if generator == "piper":
            fake = _match_colour(speak(len(original), sentences, rng), samples)
        elif generator == "splice":
            fake = _elsewhere(padded, region, rng)
        else:
            vocoder = mel_vocoder if generator == "mel" else world_vocoder
            other_words = rng.random() < OTHER_WORDS_SHARES[joins]
            fake = vocoder(_elsewhere(padded, region, rng) if other_words else original, rng)
        fake = fake * original.std() / (fake.std() + 1e-9)
        ticks = np.arange(len(original))
        depth = np.minimum(ticks, ticks[::-1]) - CONTEXT_SAMPLES
        share = np.clip(0.5 + depth / (1 if joins == "hard" else rng.integers(16, 200)), 0, 1)
        forged[region] += share * (fake - forged[region])
    return forged[CONTEXT_SAMPLES:-CONTEXT_SAMPLES]


def _elsewhere(samples: np.ndarray, region: slice, rng: np.random.Generator) -> np.ndarray:
    """The loudest of a few stretches as long as the region."""
    n_samples = region.stop - region.start
    starts = rng.integers(len(samples) - n_samples + 1, size=4)
    return max((samples[start:][:n_samples] for start in starts), key=lambda s: abs(s).mean())


def _match_colour(fake: np.ndarray, genuine: np.ndarray) -> np.ndarray:
    """Give synthetic speech the recording's broad spectrum, so that the microphone is no cue."""
    wanted, found = (np.log(welch(x, nperseg=256)[1] + 1e-14) / 2 for x in (genuine, fake))
    difference = gaussian_filter1d(wanted - found, 4)
    return _filter(fake, np.clip(difference - difference.mean(), -2, 2))


def _filter(samples: np.ndarray, log_gains: np.ndarray) -> np.ndarray:
    """Apply gains that are spread evenly from 0 Hz to the highest frequency."""
    spectrum = np.fft.rfft(samples)
    bands = np.linspace(0, len(spectrum), len(log_gains))
    gains = np.exp(np.interp(np.arange(len(spectrum)), bands, log_gains))
    return np.fft.irfft(spectrum * gains, len(samples))


def change_speed(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Play a recording faster or slower: in effect, another speaker."""
    return resample_poly(samples, 40, rng.integers(35, 47)).astype(np.float32)


def degrade_sound(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What any recording may go through, forged or not: a room, a microphone, noise and gain."""
    if rng.random() < 0.15:
        ticks = np.arange(SAMPLE_RATE_HZ // 4)
        echo = rng.normal(size=len(ticks)) * np.exp(-ticks / rng.uniform(150, 700))
        echo *= rng.uniform(0.1, 0.5) / np.linalg.norm(echo)
        samples = samples + fftconvolve(samples, echo)[: len(samples)]
    if rng.random() < 0.7:
        log_gains = rng.normal(0, 0.45, 12)
        if rng.random() < 0.2:
            log_gains[rng.integers(6, 12) :] -= 5
        samples = _filter(samples, log_gains)
    if rng.random() < 0.4:
        noise = _filter(rng.normal(size=len(samples)), np.cumsum(rng.normal(-0.25, 0.3, 16)))
        samples = samples + noise * samples.std() / noise.std() * 10 ** (-rng.uniform(18, 45) / 20)
    return (samples * rng.uniform(0.1, 0.95) / (abs(samples).max() + 1e-9)).astype(np.float32)
