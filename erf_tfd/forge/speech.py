"""Decide how a take's speech is forged, if it is: by a generator's file, or by one of ours."""

from dataclasses import dataclass, field, replace

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLE_RATE_HZ, Span
from erf_tfd.forge import sound
from erf_tfd.forge.acoustics import simulate_recording
from erf_tfd.forge.events import add_events
from erf_tfd.forge.material import Material
from erf_tfd.forge.spans import choose, draw_spans
from erf_tfd.forge.takes import Take, sound_take

RECORDED_SHARE = 0.45
"""Of takes: they get another room and microphone."""
TWIN_SHARE = 0.9
"""Of forged takes that have a generated twin: those that use it."""
GENERATED_FILE_SHARES = {"own corpus": 0.55, "other corpus": 0.12}
"""Of the other forged takes: a generated file takes their place, and is forged throughout."""
WHOLE_SHARES = {"twin": 0.3, "own": 0.25}
IMITATED_SHARE = 0.6
"""Of the rest, if a generator imitates the speaker: its words are put in."""
HARD_JOIN_SHARE = 0.35
WHOLE_WORDS_SHARE = 0.45
RETIMED_SHARE = 0.25
"""Of our own forgeries with no picture to keep in step with: words are inserted or deleted."""


@dataclass(frozen=True)
class Speech:
    take: Take
    spans: list[Span] = field(default_factory=list)
    generator: str | None = None
    edit: sound.Edit | None = None


def make_speech(
    take: Take, is_forged: bool, material: Material, rng: np.random.Generator
) -> Speech:
    """Forge a take's sound if asked to. Either way it gets the same chance of harmless changes."""
    if is_forged and take.twin and rng.random() < TWIN_SHARE:
        twinned = _from_twin(take, take.twin, rng)
        return replace(twinned, take=_augment(twinned.take, rng))
    if is_forged and not take.twin and (generated := _draw_generated(take, material, rng)):
        generated = _augment(generated, rng)
        return Speech(generated, _throughout(generated), _generator_of(generated), "replace")
    if is_forged and rng.random() < IMITATED_SHARE and (speech := _imitate(take, material, rng)):
        return replace(speech, take=_augment(speech.take, rng, keep_timing=True))
    take = _augment(take, rng)  # First, so that our generator has to render the room too.
    return _from_own_generator(take, rng) if is_forged else Speech(take)


def _augment(take: Take, rng: np.random.Generator, keep_timing: bool = False) -> Take:
    """Augment a take. One with a twin keeps its timing, since its spans may be placed already."""
    take = add_events(take, rng, keep_timing or take.twin is not None)
    if take.samples is not None and rng.random() < RECORDED_SHARE:
        return replace(take, samples=simulate_recording(take.samples, rng))
    return take


def _draw_generated(take: Take, material: Material, rng: np.random.Generator) -> Take | None:
    if not take.recording:
        return None
    corpus = take.recording.corpus
    share = GENERATED_FILE_SHARES["own corpus" if corpus in material.generated else "other corpus"]
    recording = material.pick_generated(corpus, rng) if rng.random() < share else None
    return sound_take(recording, take.n_frames, rng) if recording else None


def _from_twin(take: Take, twin: Take, rng: np.random.Generator) -> Speech:
    assert take.samples is not None and twin.samples is not None
    spans, samples = _throughout(take), twin.samples
    if rng.random() >= WHOLE_SHARES["twin"] and (words := _draw_words(take.samples, rng)):
        other_words = rng.random() < sound.OTHER_WORDS_SHARE
        spans = words
        samples = sound.splice_in(take.samples, samples, words, rng, _joins(rng), other_words)
    return Speech(replace(take, samples=samples), spans, _generator_of(twin), "replace")


def _imitate(take: Take, material: Material, rng: np.random.Generator) -> Speech | None:
    """Put in words from a generated file in the same speaker's voice, as a speech editor does."""
    assert take.samples is not None
    imitation = take.recording and material.pick_imitation(take.recording, rng)
    donor = sound_take(imitation, take.n_frames, rng) if imitation else None
    if not donor or donor.samples is None or not (spans := _draw_words(take.samples, rng)):
        return None
    words = np.resize(donor.samples, len(take.samples))
    samples = sound.splice_in(take.samples, words, spans, rng, _joins(rng), other_words=True)
    return Speech(replace(take, samples=samples), spans, _generator_of(donor), "replace")


def _from_own_generator(take: Take, rng: np.random.Generator) -> Speech:
    samples = take.samples
    assert samples is not None
    is_whole = rng.random() < WHOLE_SHARES["own"]
    if not (spans := _throughout(take) if is_whole else _draw_words(samples, rng)):
        return Speech(take)
    generator = choose(sound.GENERATOR_SHARES, rng)
    # Only a short span leaves enough other words to paste in.
    longest = max(end - start for start, end in spans) * SAMPLE_RATE_HZ
    while generator == "splice" and longest > len(samples) / 3:
        generator = choose(sound.GENERATOR_SHARES, rng)
    edit: sound.Edit = "replace"
    if not take.footage and not is_whole and rng.random() < RETIMED_SHARE:
        samples, edit = sound.retime(samples, spans[-1], rng)  # The last moves no other.
    # With no generator's traces between them, a splice's joins are all there is to find.
    joins = "hard" if generator == "splice" else _joins(rng)
    samples = sound.forge_sound(samples, spans, generator, rng, joins)
    return Speech(replace(take, samples=samples), spans, generator, edit)


def _joins(rng: np.random.Generator) -> sound.Joins:
    return "hard" if rng.random() < HARD_JOIN_SHARE else "faded"


def _draw_words(samples: np.ndarray, rng: np.random.Generator) -> list[Span]:
    spans = draw_spans("audio", sound.speaking(samples), rng)
    if rng.random() < WHOLE_WORDS_SHARE:
        return [sound.between_words(samples, span) for span in spans]
    return spans


def _throughout(take: Take) -> list[Span]:
    return [(0.0, take.n_frames / FRAME_RATE_HZ)]


def _generator_of(take: Take) -> str | None:
    return take.recording.generator if take.recording else None
