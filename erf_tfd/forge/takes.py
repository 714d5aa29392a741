"""A stretch of genuine sound, picture or both, for one clip to be made from."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from erf_tfd.clock import FRAME_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.forge.acoustics import change_speed
from erf_tfd.forge.footage import Footage, animate, load_portrait, load_video
from erf_tfd.forge.recordings import Kind, Material, Recording
from erf_tfd.media.blocks import join
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source

KIND_SHARES: dict[Kind, float] = {"sound": 0.55, "video": 0.37, "still": 0.08}
MUTED_SHARE = 0.7
"""Of takes with a picture. Their voices are few, and sound is the dearer stream to encode."""
DUBBED_SHARE = 0.3
"""Of the other videos. A portrait is always dubbed."""
SHORTEST_FRAMES = FRAME_RATE_HZ
N_RECORDINGS_TRIED = 50


@dataclass(frozen=True)
class Take:
    speakers: tuple[str, ...]
    footage: Footage | None = None
    samples: np.ndarray | None = None
    events: tuple[str, ...] = ()
    """The harmless things that happen in it."""

    @property
    def n_frames(self) -> int:
        if self.samples is not None:
            return len(self.samples) // SAMPLES_PER_FRAME
        return len(self.footage.frames) if self.footage else 0

    def showing(self, frames: np.ndarray) -> "Take":
        """With these of its frames, by number, and the same sound."""
        if not self.footage:
            return self
        return replace(self, footage=replace(self.footage, frames=self.footage.frames[frames]))


def draw_take(material: Material, rng: np.random.Generator) -> Take:
    kinds = [kind for kind in KIND_SHARES if kind in material.speakers]
    shares = np.array([KIND_SHARES[kind] for kind in kinds])
    kind = kinds[rng.choice(len(kinds), p=shares / shares.sum())]
    usual_frames = 90 if kind == "sound" else 70
    n_frames = int(np.clip(usual_frames * rng.lognormal(0, 0.4), 2 * SHORTEST_FRAMES, 350))
    take = draw_recording(material, kind, n_frames, rng)
    if kind == "sound":
        return take
    if rng.random() < MUTED_SHARE:
        take = replace(take, samples=None)
        # Studio speakers are calm. With no sound to match, they can be made livelier.
        if (pace := rng.choice([1, 1, 1.5, 2])) * SHORTEST_FRAMES < take.n_frames:
            return take.showing(np.arange(0, take.n_frames, pace).astype(int))
    elif "sound" in material.speakers and (kind == "still" or rng.random() < DUBBED_SHARE):
        voice = draw_recording(material, "sound", take.n_frames, rng)
        picture = take.showing(np.arange(voice.n_frames)).footage
        return Take(take.speakers + voice.speakers, picture, voice.samples, ("dubbed",))
    return take


def draw_recording(material: Material, kind: Kind, n_frames: int, rng: np.random.Generator) -> Take:
    makers = {"sound": _sound_take, "video": _video_take, "still": _portrait_take}
    for _ in range(N_RECORDINGS_TRIED):
        recording = material.pick(kind, rng)
        try:
            if take := makers[kind](recording, n_frames, rng):
                return take
        except MediaError as error:
            raise UsageError(f"{recording.source.path}: {error}") from error
    lack = "a second of sound" if kind == "sound" else "a frontal face for long enough"
    raise UsageError(f"recordings such as {recording.source.path} do not have {lack}")


def _sound_take(recording: Recording, n_frames: int, rng: np.random.Generator) -> Take | None:
    whole = _load_sound(recording.source)
    start = rng.integers(max(1, len(whole) - n_frames))
    samples = whole[start : start + n_frames * 6 // 5].ravel()
    if len(samples) < SHORTEST_FRAMES * 6 // 5 * SAMPLES_PER_FRAME or not samples.any():
        return None
    samples = change_speed(samples, rng)
    n_frames = min(n_frames, len(samples) // SAMPLES_PER_FRAME)
    return Take((recording.speaker,), samples=samples[: n_frames * SAMPLES_PER_FRAME])


def _video_take(recording: Recording, n_frames: int, rng: np.random.Generator) -> Take | None:
    if not (loaded := load_video(recording.source)) or len(loaded[0].frames) < SHORTEST_FRAMES:
        return None
    whole, first_frame = loaded
    n_frames = min(n_frames, len(whole.frames))
    start = int(rng.integers(len(whole.frames) - n_frames + 1))
    footage = Footage(whole.frames[start : start + n_frames].contiguous().float(), whole.face)
    samples = _load_sound(recording.source)[first_frame + start :][:n_frames].ravel()
    samples = np.pad(samples, (0, n_frames * SAMPLES_PER_FRAME - len(samples)))
    return Take((recording.speaker,), footage, samples if samples.any() else None)


def _portrait_take(recording: Recording, n_frames: int, rng: np.random.Generator) -> Take | None:
    portrait = load_portrait(recording.source)
    return Take((recording.speaker,), animate(portrait, n_frames, rng)) if portrait else None


@lru_cache(maxsize=256)
def _load_sound(source: Source) -> np.ndarray:
    return join(Sound(source)).values
