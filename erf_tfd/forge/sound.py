"""Replace, insert and delete stretches of speech."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.ndimage import uniform_filter1d

from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLE_RATE_HZ, SAMPLES_PER_FRAME, Span
from erf_tfd.forge.filters import change_bottom, change_top, match_colour
from erf_tfd.forge.neural_codec import neural_codec
from erf_tfd.forge.vocoders import mel_vocoder, world_vocoder

Edit = Literal["replace", "insert", "delete"]
Joins = Literal["faded", "hard"]

GENERATOR_SHARES = {"codec": 0.68, "mel": 0.2, "world": 0.08, "splice": 0.04}
VOCODERS = {"codec": neural_codec, "mel": mel_vocoder, "world": world_vocoder}
OTHER_WORDS_SHARE = 0.15
"""How often a span gets other words of the recording, and not the words that it replaces."""
CONTEXT_SAMPLES = SAMPLE_RATE_HZ * 15 // 100
"""Rendered on either side of a span, so that the generator's own edges stay out of the clip."""
JOIN_SAMPLES = SAMPLE_RATE_HZ // 100


def speaking(samples: np.ndarray) -> np.ndarray:
    """Which frames hold speech. A forged pause could not be heard, so none is made."""
    levels = np.diff(samples, prepend=0).reshape(-1, SAMPLES_PER_FRAME).std(axis=1)  # No rumble.
    return levels > 0.08 * np.percentile(levels, 90)


def between_words(samples: np.ndarray, span: Span) -> Span:
    """Move each end to the quietest millisecond near it, since an editor replaces whole words."""
    energy = np.diff(samples, prepend=0).reshape(-1, SAMPLE_RATE_HZ // 1000).var(axis=1)
    energy = uniform_filter1d(energy, 25)
    start, end = (round(1000 * seconds) for seconds in span)
    outward, inward = 120, min(80, (end - start) // 8)
    first, last = max(0, start - outward), end - inward
    return (
        (first + int(energy[first : start + inward].argmin())) / 1000,
        (last + int(energy[last : end + outward].argmin())) / 1000,
    )


def skip(samples: np.ndarray, at_frame: int, n_frames: int) -> np.ndarray:
    """Leave frames out, or go back and repeat them if the number is negative, with no click."""
    before = samples[: at_frame * SAMPLES_PER_FRAME + JOIN_SAMPLES]
    after = samples[(at_frame + n_frames) * SAMPLES_PER_FRAME :]
    share = np.linspace(0, 1, JOIN_SAMPLES)
    join = np.sqrt(1 - share) * before[-JOIN_SAMPLES:] + np.sqrt(share) * after[:JOIN_SAMPLES]
    return np.concatenate([before[:-JOIN_SAMPLES], join, after[JOIN_SAMPLES:]], dtype=np.float32)


def retime(samples: np.ndarray, span: Span, rng: np.random.Generator) -> tuple[np.ndarray, Edit]:
    """Make room in a span for new words, or drop words from it, if the clip is long enough.

    The join lies in the span's middle, where the generator will render over it.
    """
    start, end = (round(seconds * FRAME_RATE_HZ) for seconds in span)
    middle, n_dropped = (start + end) // 2, int(rng.integers(4, 12))
    if rng.random() < 0.5 and middle >= end - start:
        return skip(samples, middle, start - end), "insert"
    if end + n_dropped < len(samples) // SAMPLES_PER_FRAME:
        return skip(samples, middle, n_dropped), "delete"
    return samples, "replace"


def forge_sound(
    samples: np.ndarray,
    spans: Sequence[Span],
    generator: str,
    rng: np.random.Generator,
    joins: Joins = "faded",
) -> np.ndarray:
    """Forge spans of a sound. A faded join is short, centred on the boundary, and has no click."""
    padded = np.pad(samples, CONTEXT_SAMPLES, mode="reflect")
    forged = padded.copy()
    for span in spans:
        start, end = (round(seconds * SAMPLE_RATE_HZ) for seconds in span)
        region = slice(start, end + 2 * CONTEXT_SAMPLES)
        original = padded[region]
        if generator == "splice":
            fake = _elsewhere(padded, region, rng)
        else:
            other_words = rng.random() < OTHER_WORDS_SHARE
            given = _elsewhere(padded, region, rng) if other_words else original
            fake = VOCODERS[generator](given, rng)
            if rng.random() < 0.7:  # A good generator keeps the colour.
                fake = match_colour(fake, given)
        if generator != "splice" and rng.random() < 0.6:
            fake = _with_own_band(fake, rng)
        forged[region] = _join(forged[region], fake, joins, rng)
    return forged[CONTEXT_SAMPLES:-CONTEXT_SAMPLES]


def splice_in(
    samples: np.ndarray,
    twin: np.ndarray,
    spans: Sequence[Span],
    rng: np.random.Generator,
    joins: Joins = "faded",
    other_words: bool = False,
) -> np.ndarray:
    """Replace spans with the same moments of a generated sound, or with other words of it."""
    if other_words or rng.random() < 0.4:
        twin = match_colour(twin, samples)
    forged, twin = (np.pad(x, CONTEXT_SAMPLES, mode="reflect") for x in (samples, twin))
    for span in spans:
        start, end = (round(seconds * SAMPLE_RATE_HZ) for seconds in span)
        region = slice(start, end + 2 * CONTEXT_SAMPLES)
        fake = _elsewhere(twin, region, rng) if other_words else twin[region]
        forged[region] = _join(forged[region], fake, joins, rng)
    return forged[CONTEXT_SAMPLES:-CONTEXT_SAMPLES]


def _join(
    original: np.ndarray, fake: np.ndarray, joins: Joins, rng: np.random.Generator
) -> np.ndarray:
    """Put the fake in place of all but the context at either end, at the original's level."""
    ticks = np.arange(len(original))
    depth = np.minimum(ticks, ticks[::-1]) - CONTEXT_SAMPLES
    inside = depth >= 0
    fake = fake * original[inside].std() / (fake[inside].std() + 1e-9)
    share = np.clip(0.5 + depth / (1 if joins == "hard" else rng.integers(16, 220)), 0, 1)
    return original + share * (fake - original)


def _with_own_band(fake: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change the highest and lowest sounds, as a generator's own rate and filters would."""
    if rng.random() < 0.55:
        fake = change_top(fake, rng.choice([rng.uniform(3, 12), -rng.uniform(4, 28)]), rng)
    if rng.random() < 0.3:
        fake = change_bottom(fake, rng.normal(-2, 7), rng)
    if rng.random() < 0.1:
        fake = fake + fake.std() * rng.normal(0, 0.02)
    return fake


def _elsewhere(samples: np.ndarray, region: slice, rng: np.random.Generator) -> np.ndarray:
    """The loudest of a few stretches as long as the region."""
    n_samples = region.stop - region.start
    starts = rng.integers(len(samples) - n_samples + 1, size=4)
    return max((samples[start:][:n_samples] for start in starts), key=lambda s: abs(s).mean())
