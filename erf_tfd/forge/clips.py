"""Make one labelled clip: a genuine take, harmless events, forgeries, and then degradation."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.signal.windows import tukey

from erf_tfd.clock import SAMPLE_RATE_HZ, SAMPLES_PER_FRAME, Modality, Span
from erf_tfd.forge import picture, sound
from erf_tfd.forge.acoustics import publish, record
from erf_tfd.forge.camera import enliven, film
from erf_tfd.forge.events import add_events
from erf_tfd.forge.footage import Footage
from erf_tfd.forge.recordings import Material
from erf_tfd.forge.spans import draw_spans
from erf_tfd.forge.takes import SHORTEST_FRAMES, Take, draw_recording, draw_take
from erf_tfd.forge.writer import encode_mp4

FORGED_SHARE = 0.68
"""Of clips, whatever streams they have, so that the streams say nothing of the label."""
HARD_JOIN_SHARE = 0.55
WHOLE_WORDS_SHARE = 0.45
RETIMED_SHARE = 0.25
"""Of forged sound with no picture to keep in step with: words are inserted or deleted."""
NEXT_SHOT_SHARE = 0.1


@dataclass
class Clip:
    take: Take
    frames: np.ndarray | None = None
    samples: np.ndarray | None = None
    spans: dict[Modality, list[Span]] = field(default_factory=lambda: {"audio": [], "visual": []})
    generators: list[str] = field(default_factory=list)
    edit: sound.Edit | None = None


def make_clip(material: Material, rng: np.random.Generator) -> tuple[Clip, bytes]:
    # With a generator each, a change to one stream's recipe leaves the other stream as it was.
    for_sound, for_picture, for_file, for_next = rng.spawn(4)
    clip = Clip(take := add_events(draw_take(material, rng), rng))
    forged = _choose_streams(take, rng)
    if take.samples is not None:
        samples = record(take.samples, for_sound)
        if "audio" in forged:
            samples = _forge_sound(clip, samples, material, for_sound)
        clip.samples = publish(samples, for_sound)
    if take.footage:
        footage = enliven(take.footage, for_picture)
        if "visual" in forged:
            footage = _forge_picture(clip, footage, for_picture)
        clip.frames = film(footage, for_picture)
    if for_next.random() < NEXT_SHOT_SHARE:
        _add_next_shot(clip, material, for_next)
    return clip, _encode(clip, for_file)


def _choose_streams(take: Take, rng: np.random.Generator) -> tuple[Modality, ...]:
    if rng.random() >= FORGED_SHARE:
        return ()
    if take.samples is None:
        return ("visual",)
    choices: list[tuple[Modality, ...]] = [("audio",), ("visual",), ("audio", "visual")]
    return choices[rng.integers(len(choices)) if take.footage else 0]


def _forge_sound(
    clip: Clip, samples: np.ndarray, material: Material, rng: np.random.Generator
) -> np.ndarray:
    if not (spans := draw_spans("audio", sound.speaking(samples), rng)):
        return samples
    if rng.random() < WHOLE_WORDS_SHARE and spans[0] != (0, len(samples) / SAMPLE_RATE_HZ):
        spans = [sound.between_words(samples, span) for span in spans]
    generator = _choose(sound.GENERATOR_SHARES, rng)
    # Only a short span leaves enough other words to paste in.
    longest = max(end - start for start, end in spans) * SAMPLE_RATE_HZ
    while generator == "splice" and longest > len(samples) / 3:
        generator = _choose(sound.GENERATOR_SHARES, rng)
    clip.spans["audio"], clip.edit = spans, "replace"
    clip.generators.append(generator)
    if not clip.take.footage and rng.random() < RETIMED_SHARE:
        samples, clip.edit = sound.retime(samples, spans[-1], rng)  # The last moves no other.
    # With no generator's traces between them, a splice's joins are all there is to find.
    hard = generator == "splice" or rng.random() < HARD_JOIN_SHARE
    return sound.forge_sound(
        samples, spans, generator, rng, material.sentences, "hard" if hard else "faded"
    )


def _forge_picture(clip: Clip, footage: Footage, rng: np.random.Generator) -> Footage:
    clip.spans["visual"] = draw_spans("visual", np.ones(len(footage.frames), bool), rng)
    clip.generators.append(_choose(picture.GENERATOR_SHARES, rng))
    return picture.forge_picture(footage, clip.spans["visual"], clip.generators[-1], rng)


def _add_next_shot(clip: Clip, material: Material, rng: np.random.Generator) -> None:
    """Follow a clip of one stream with a genuine one of another place, as a programme does."""
    n_frames = int(rng.integers(SHORTEST_FRAMES * 6 // 5, 2 * SHORTEST_FRAMES))
    if clip.samples is None and clip.frames is not None and "video" in material.speakers:
        following = draw_recording(material, "video", n_frames, rng)
        assert following.footage
        clip.frames = np.concatenate([clip.frames, film(enliven(following.footage, rng), rng)])
    elif clip.frames is None and clip.samples is not None:
        following = draw_recording(material, "sound", n_frames, rng)
        assert following.samples is not None
        parts = clip.samples, publish(record(following.samples, rng), rng)
        fades = (tukey(len(part), 2 * SAMPLES_PER_FRAME / len(part)) for part in parts)
        clip.samples = np.concatenate(list(map(np.multiply, parts, fades)), dtype=np.float32)
    else:
        return
    speakers, events = clip.take.speakers + following.speakers, (*clip.take.events, "next-shot")
    clip.take = replace(clip.take, speakers=speakers, events=events)


def _choose(shares: dict[str, float], rng: np.random.Generator) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def _encode(clip: Clip, rng: np.random.Generator) -> bytes:
    """At a low bitrate each key frame makes the picture jump, which must not pass for an edge."""
    return encode_mp4(
        clip.frames,
        clip.samples,
        crf=int(rng.integers(29, 38) if rng.random() < 0.15 else rng.integers(17, 29)),
        codec="mpeg4" if rng.random() < 0.1 else "h264",
        key_frame_interval=int(rng.choice([12, 25, 50, 250, 250, 250])),
        sound_rate_hz=int(rng.choice([16_000, 32_000, 44_100, 44_100, 48_000])),
        sound_bits_per_second=int(rng.choice([32_000, 48_000, 64_000, 96_000, 96_000])),
    )
