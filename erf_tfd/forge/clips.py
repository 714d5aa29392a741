"""Make one labelled clip, from the choice of its recordings to its encoded bytes."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from erf_tfd.clock import FRAME_RATE_HZ, SAMPLE_RATE_HZ, SAMPLES_PER_FRAME, Modality, Span
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.forge import picture, sound
from erf_tfd.forge.camera import film
from erf_tfd.forge.footage import Footage, animate, load_portrait, load_video
from erf_tfd.forge.recordings import Kind, Material, Recording
from erf_tfd.forge.spans import draw_spans
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.blocks import join
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source

KIND_SHARES: dict[Kind, float] = {"sound": 0.45, "video": 0.43, "still": 0.12}
FORGED_SHARE = 0.65
"""For each stream that a clip has."""
HARD_JOIN_SHARE = 0.5
SPLICE_SHARE = 0.35
"""Of hard joins. With no generator's traces between them, the joins are all there is to find."""
MUTED_SHARE = 0.6
"""Of clips with a picture. Their voices are few, and sound is the dearer stream to encode."""
SHORTEST_FRAMES = FRAME_RATE_HZ
N_RECORDINGS_TRIED = 50


@dataclass
class Clip:
    speakers: list[str]
    footage: Footage | None = None
    samples: np.ndarray | None = None
    spans: dict[Modality, list[Span]] = field(default_factory=lambda: {"audio": [], "visual": []})
    generators: list[str] = field(default_factory=list)


def make_clip(material: Material, rng: np.random.Generator) -> tuple[Clip, bytes]:
    clip = _genuine_clip(material, rng)
    frames = samples = None
    if clip.samples is not None:
        samples = sound.degrade_sound(_forge_sound(clip, clip.samples, material, rng), rng)
    if clip.footage is not None:
        anywhere = np.ones(len(clip.footage.frames), bool)
        generator = _plan(clip, "visual", anywhere, picture.GENERATOR_SHARES, rng)
        frames = film(
            picture.forge_picture(clip.footage, clip.spans["visual"], generator, rng), rng
        )
    return clip, encode_mp4(
        frames,
        samples,
        crf=int(rng.integers(18, 31)),
        sound_rate_hz=int(rng.choice([16_000, 32_000, 44_100, 48_000])),
        sound_bits_per_second=int(rng.choice([32_000, 48_000, 64_000, 96_000])),
    )


def _forge_sound(
    clip: Clip, samples: np.ndarray, material: Material, rng: np.random.Generator
) -> np.ndarray:
    generator = _plan(clip, "audio", sound.speaking(samples), sound.GENERATOR_SHARES, rng)
    spans, [editing] = clip.spans["audio"], rng.spawn(1)
    if not spans or editing.random() >= HARD_JOIN_SHARE:
        return sound.forge_sound(samples, spans, generator, rng, material.sentences)
    # Only a short span leaves enough other words to paste in.
    longest = max(end - start for start, end in spans) * SAMPLE_RATE_HZ
    if longest < len(samples) / 3 and editing.random() < SPLICE_SHARE:
        generator = clip.generators[-1] = "splice"
    return sound.forge_sound(samples, spans, generator, rng, material.sentences, joins="hard")


def _plan(
    clip: Clip,
    modality: Modality,
    suitable: np.ndarray,
    generator_shares: dict[str, float],
    rng: np.random.Generator,
) -> str:
    """Label the spans to be forged in one stream, if any, and choose their generator."""
    generator = str(rng.choice(list(generator_shares), p=list(generator_shares.values())))
    if rng.random() < FORGED_SHARE and (spans := draw_spans(modality, suitable, rng)):
        clip.spans[modality] = spans
        clip.generators.append(generator)
    return generator


def _genuine_clip(material: Material, rng: np.random.Generator) -> Clip:
    kinds = [kind for kind in KIND_SHARES if kind in material.speakers]
    shares = np.array([KIND_SHARES[kind] for kind in kinds])
    kind = kinds[rng.choice(len(kinds), p=shares / shares.sum())]
    n_frames = int(np.clip(rng.lognormal(np.log(80), 0.4), 2 * SHORTEST_FRAMES, 350))
    makers = {"sound": _sound_clip, "video": _video_clip, "still": _portrait_clip}
    for _ in range(N_RECORDINGS_TRIED):
        recording = material.pick(kind, rng)
        try:
            clip = makers[kind](recording, n_frames, rng)
        except MediaError as error:
            raise UsageError(f"{recording.source.path}: {error}") from error
        if clip:
            break
    else:
        lack = "a second of sound" if kind == "sound" else "a frontal face for long enough"
        raise UsageError(f"recordings such as {recording.source.path} do not have {lack}")
    if clip.footage and rng.random() < MUTED_SHARE:
        clip.samples = None
        # Studio speakers are calm. With no sound to match, they can be made livelier.
        frames = clip.footage.frames
        if (pace := rng.choice([1, 1, 1.5, 2])) * SHORTEST_FRAMES < len(frames):
            clip.footage = replace(
                clip.footage, frames=frames[np.arange(0, len(frames), pace).astype(int)]
            )
    elif kind == "still" and "sound" in material.speakers:
        dubbed = _sound_clip(material.pick("sound", rng), n_frames, rng)
        if dubbed and dubbed.samples is not None:
            clip.samples = np.pad(
                dubbed.samples, (0, n_frames * SAMPLES_PER_FRAME - len(dubbed.samples))
            )
            clip.speakers += dubbed.speakers
    return clip


def _sound_clip(recording: Recording, n_frames: int, rng: np.random.Generator) -> Clip | None:
    whole = _load_sound(recording.source)
    start = rng.integers(max(1, len(whole) - n_frames))
    samples = whole[start : start + n_frames * 6 // 5].ravel()
    if len(samples) < SHORTEST_FRAMES * SAMPLES_PER_FRAME or not samples.any():
        return None
    samples = sound.change_speed(samples, rng)
    n_frames = min(n_frames, len(samples) // SAMPLES_PER_FRAME)
    return Clip([recording.speaker], samples=samples[: n_frames * SAMPLES_PER_FRAME])


def _video_clip(recording: Recording, n_frames: int, rng: np.random.Generator) -> Clip | None:
    if not (loaded := load_video(recording.source)) or len(loaded[0].frames) < SHORTEST_FRAMES:
        return None
    whole, first_frame = loaded
    n_frames = min(n_frames, len(whole.frames))
    start = int(rng.integers(len(whole.frames) - n_frames + 1))
    footage = Footage(whole.frames[start : start + n_frames].contiguous().float(), whole.face)
    samples = _load_sound(recording.source)[first_frame + start :][:n_frames].ravel()
    samples = np.pad(samples, (0, n_frames * SAMPLES_PER_FRAME - len(samples)))
    return Clip([recording.speaker], footage, samples if samples.any() else None)


def _portrait_clip(recording: Recording, n_frames: int, rng: np.random.Generator) -> Clip | None:
    portrait = load_portrait(recording.source)
    return Clip([recording.speaker], animate(portrait, n_frames, rng)) if portrait else None


@lru_cache(maxsize=256)
def _load_sound(source: Source) -> np.ndarray:
    return join(Sound(source)).values
