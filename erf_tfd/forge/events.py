"""Harmless events, which look or sound sudden. Genuine and forged clips get them alike."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from erf_tfd.core.clock import SAMPLE_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.forge.compression import recode_frames, recode_sound
from erf_tfd.forge.filters import at_level, equalise, room_tone
from erf_tfd.forge.sound import JOIN_SAMPLES, skip
from erf_tfd.forge.spans import draw_stretch
from erf_tfd.forge.takes import SHORTEST_FRAMES, Take

Event = Callable[[Take, np.random.Generator], Take | None]
"""Gives None for a take that it cannot happen to."""


def cut(take: Take, rng: np.random.Generator) -> Take | None:
    """Drop a stretch of both streams, from one quiet moment to another, as an editor does."""
    longest = min(take.n_frames - SHORTEST_FRAMES, take.n_frames // 3)
    if longest < 4:
        return None
    lengths = rng.integers(4, longest + 1, 40)
    starts = rng.integers(3, take.n_frames - lengths - 3)
    levels = _levels(take)
    best = np.maximum(levels[starts], levels[starts + lengths]).argmin()
    start, length = int(starts[best]), int(lengths[best])
    shown = np.r_[:start, start + length : take.n_frames]
    samples = None if take.samples is None else skip(take.samples, start, length)
    return replace(take.showing(shown), samples=samples)


def pause(take: Take, rng: np.random.Generator) -> Take | None:
    """Add a pause in the speech. A noise gate may leave nothing at all of the room."""
    if take.samples is None or take.footage:
        return None
    at = int(_levels(take)[:-1].argmin()) * SAMPLES_PER_FRAME + SAMPLES_PER_FRAME // 2
    n_samples = int(rng.integers(5, 25)) * SAMPLES_PER_FRAME
    tone = room_tone(take.samples, n_samples + 2 * JOIN_SAMPLES, rng) * (rng.random() < 0.6)
    samples = np.insert(take.samples, at, np.zeros(n_samples))
    return replace(take, samples=_fade_in(samples, at - JOIN_SAMPLES, tone))


def waiting(take: Take, rng: np.random.Generator) -> Take | None:
    """Add time before the speaker begins, or after the speaker ends."""
    if take.samples is None or take.footage:
        return None
    before, after = rng.integers(1, 20, 2) * SAMPLES_PER_FRAME
    tone = room_tone(take.samples, before + len(take.samples) + after, rng)
    return replace(take, samples=_fade_in(tone.astype(np.float32), before, take.samples))


def cough(take: Take, rng: np.random.Generator) -> Take | None:
    if take.samples is None:
        return None
    seconds = np.arange(int(rng.uniform(0.15, 0.45) * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    envelope = (1 - np.exp(-seconds / rng.uniform(0.003, 0.04))) * (1 - seconds / seconds[-1]) ** 2
    burst = envelope * equalise(rng.normal(size=len(seconds)), np.cumsum(rng.normal(-1.5, 5, 20)))
    burst = at_level(burst, take.samples.std(), rng.uniform(-18, 3))
    return replace(take, samples=_add(take.samples, burst, rng))


def knock(take: Take, rng: np.random.Generator) -> Take | None:
    """Add smacks of the lips, keys or taps on the table. Unlike a splice, they ring a little."""
    if take.samples is None:
        return None
    samples, loudest = take.samples, rng.uniform(-32, -6)
    for decibels in loudest - np.r_[0, rng.uniform(5, 25, rng.integers(6))]:
        ring = rng.normal(size=800) * np.exp(-np.arange(800) / rng.uniform(5, 100))
        ring = equalise(np.pad(ring, 100), np.cumsum(rng.normal(-1, 5, 10)))
        samples = _add(samples, at_level(ring, samples.std(), decibels), rng)
    return replace(take, samples=samples)


def recoded_sound(take: Take, rng: np.random.Generator) -> Take | None:
    if take.samples is None:
        return None
    frames = draw_stretch(take.n_frames, rng)
    start, stop = frames.start * SAMPLES_PER_FRAME, frames.stop * SAMPLES_PER_FRAME
    recoded = recode_sound(take.samples, rng)[start:stop]
    return replace(take, samples=_fade_in(take.samples, start, recoded))


def recoded_picture(take: Take, rng: np.random.Generator) -> Take | None:
    if not take.footage:
        return None
    frames, stretch = take.footage.frames.clone(), draw_stretch(take.n_frames, rng)
    frames[stretch] = recode_frames(frames[stretch], crf=int(rng.integers(18, 33)))
    return replace(take, footage=replace(take.footage, frames=frames))


def dropped_frames(take: Take, rng: np.random.Generator) -> Take | None:
    """Freeze the picture for a moment, and then let it catch up."""
    if not take.footage:
        return None
    shown = np.arange(take.n_frames)
    for start in rng.integers(take.n_frames, size=rng.integers(1, 4)):
        shown[start : start + rng.integers(2, 4)] = shown[start]
    return take.showing(shown)


def late_sound(take: Take, rng: np.random.Generator) -> Take | None:
    if take.samples is None or not take.footage:
        return None
    delay = int(rng.uniform(0.04, 0.25) * SAMPLE_RATE_HZ)
    return replace(take, samples=np.pad(take.samples, (delay, 0), "reflect")[:-delay])


EVENT_SHARES: dict[Event, float] = {
    cut: 0.1,
    pause: 0.12,
    waiting: 0.25,
    cough: 0.1,
    knock: 0.2,
    recoded_sound: 0.05,
    recoded_picture: 0.18,
    dropped_frames: 0.15,
    late_sound: 0.15,
}


RETIMING_EVENTS = (cut, pause, waiting)


def add_events(take: Take, rng: np.random.Generator, keep_timing: bool = False) -> Take:
    for event, share in EVENT_SHARES.items():
        allowed = not (keep_timing and event in RETIMING_EVENTS)
        if rng.random() < share and allowed and (changed := event(take, rng)):
            take = replace(changed, events=(*take.events, event.__name__.replace("_", "-")))
    return take


def _levels(take: Take) -> np.ndarray:
    if take.samples is None:
        return np.zeros(take.n_frames)
    return take.samples.reshape(-1, SAMPLES_PER_FRAME).std(axis=1)


def _add(samples: np.ndarray, sound: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    start = int(rng.integers(len(samples) - len(sound)))
    added = np.pad(sound, (start, len(samples) - start - len(sound)))
    return (samples + added).astype(np.float32)


def _fade_in(samples: np.ndarray, start: int, other: np.ndarray) -> np.ndarray:
    """Put another sound in place of a stretch, with no click at either end."""
    ticks, samples = np.arange(len(other)), samples.copy()
    share = np.minimum(1, np.minimum(ticks, ticks[::-1]) / JOIN_SAMPLES)
    stretch = samples[start : start + len(other)]
    stretch += share * (other - stretch)
    return samples
