"""A stretch of genuine sound, picture or both, for one clip to be made from."""

from dataclasses import dataclass, replace

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.forge.acoustics import change_speed
from erf_tfd.forge.alignment import align
from erf_tfd.forge.footage import Footage, as_tensor, load_portrait, load_video
from erf_tfd.forge.loading import load_sound
from erf_tfd.forge.material import Material
from erf_tfd.forge.recordings import Kind, Recording

STILL_SHARE = 0.08
"""Of takes with a picture."""
PAIRED_SHARE = 0.36
"""Of takes without one. These have a generated twin, whether or not the clip will use it."""
OTHER_SPEED_SHARE = 0.5
MUTED_SHARE = 0.55
"""Of takes with a picture. Their voices are few, and sound is the dearer stream to encode."""
PACES = (1, 1, 1, 1.5, 2)
"""Studio speakers are calm. With no sound to match, they can be made livelier."""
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
    recording: Recording | None = None
    """Where a take without a picture has its sound from."""
    is_photo: bool = False
    """Its picture is one photograph, or a slideshow."""
    pace: float = 1
    """Of its picture, against the recording's."""
    twin: "Take | None" = None
    """A generator's rendering of the same samples."""

    @property
    def n_frames(self) -> int:
        if self.samples is not None:
            return len(self.samples) // SAMPLES_PER_FRAME
        return len(self.footage.frames) if self.footage else 0

    def showing(self, frames: np.ndarray) -> "Take":
        """Copy the take with these of its frames, by number, and the same sound."""
        if not self.footage:
            return self
        return replace(self, footage=replace(self.footage, frames=self.footage.frames[frames]))


def draw_take(material: Material, picture_share: float, rng: np.random.Generator) -> Take:
    wanted: dict[Kind, float] = {
        "sound": 1 - picture_share,
        "video": picture_share * (1 - STILL_SHARE),
        "still": picture_share * STILL_SHARE,
    }
    kinds = [kind for kind in wanted if kind in material.genuine]
    shares = np.array([wanted[kind] + 1e-9 for kind in kinds])
    kind = kinds[rng.choice(len(kinds), p=shares / shares.sum())]
    usual_frames = 90 if kind == "sound" else 60
    n_frames = int(np.clip(usual_frames * rng.lognormal(0, 0.4), 2 * SHORTEST_FRAMES, 350))
    is_paired = kind == "sound" and material.pairs and rng.random() < PAIRED_SHARE
    if is_paired and (paired := _paired_take(*material.pick_pair(rng), n_frames, rng)):
        return paired
    take = draw_recording(material, kind, n_frames, rng)
    if kind == "sound":
        return take
    if rng.random() < MUTED_SHARE:
        take = replace(take, samples=None)
        if (pace := rng.choice(PACES)) * SHORTEST_FRAMES < take.n_frames:
            return replace(take.showing(np.arange(0, take.n_frames, pace).astype(int)), pace=pace)
    elif "sound" in material.genuine and (kind == "still" or rng.random() < DUBBED_SHARE):
        voice = draw_recording(material, "sound", take.n_frames, rng)
        take = take.showing(np.arange(voice.n_frames))
        speakers = take.speakers + voice.speakers
        return replace(take, speakers=speakers, samples=voice.samples, events=("dubbed",))
    return take


def draw_recording(material: Material, kind: Kind, n_frames: int, rng: np.random.Generator) -> Take:
    makers = {"sound": sound_take, "video": video_take, "still": _portrait_take}
    for _ in range(N_RECORDINGS_TRIED):
        recording = material.pick(kind, rng)
        try:
            if take := makers[kind](recording, n_frames, rng):
                return take
        except MediaError as error:
            raise UsageError(f"{recording.source.path}: {error}") from error
    lack = "a second of sound" if kind == "sound" else "a frontal face for long enough"
    raise UsageError(f"recordings such as {recording.source.path} do not have {lack}")


def sound_take(recording: Recording, n_frames: int, rng: np.random.Generator) -> Take | None:
    """Cut a take from a genuine or a generated sound. None if it is too short, or silent."""
    if (cut := _cut(load_sound(recording.source)[None], n_frames, rng)) is None:
        return None
    return Take((recording.speaker,), samples=cut[0], recording=recording)


def _paired_take(
    genuine: Recording, generated: Recording, n_frames: int, rng: np.random.Generator
) -> Take | None:
    both = np.stack(align(load_sound(generated.source), load_sound(genuine.source)))
    if (cut := _cut(both, n_frames, rng)) is None:
        return None
    twin = Take((genuine.speaker,), samples=cut[0], recording=generated)
    return replace(twin, samples=cut[1], recording=genuine, twin=twin)


def _cut(sounds: np.ndarray, n_frames: int, rng: np.random.Generator) -> np.ndarray | None:
    """Take the same whole frames from each of [sounds, samples], perhaps at another speed."""
    start = rng.integers(max(1, sounds.shape[1] - n_frames * SAMPLES_PER_FRAME))
    sounds = sounds[:, start : start + n_frames * 6 // 5 * SAMPLES_PER_FRAME]
    if sounds.shape[1] < SHORTEST_FRAMES * 6 // 5 * SAMPLES_PER_FRAME or not sounds.any():
        return None
    if rng.random() < OTHER_SPEED_SHARE:
        sounds = change_speed(sounds, rng)
    return sounds[:, : min(n_frames, sounds.shape[1] // SAMPLES_PER_FRAME) * SAMPLES_PER_FRAME]


def video_take(recording: Recording, n_frames: int, rng: np.random.Generator) -> Take | None:
    if not (loaded := load_video(recording.source)) or len(loaded[0].frames) < SHORTEST_FRAMES:
        return None
    whole, first_frame = loaded
    n_frames = min(n_frames, len(whole.frames))
    start = int(rng.integers(len(whole.frames) - n_frames + 1))
    footage = Footage(as_tensor(whole.frames[start : start + n_frames]).contiguous(), whole.face)
    samples = load_sound(recording.source)[(first_frame + start) * SAMPLES_PER_FRAME :]
    samples = samples[: n_frames * SAMPLES_PER_FRAME]
    samples = np.pad(samples, (0, n_frames * SAMPLES_PER_FRAME - len(samples)))
    return Take((recording.speaker,), footage, samples if samples.any() else None)


def _portrait_take(recording: Recording, n_frames: int, rng: np.random.Generator) -> Take | None:
    if not (portrait := load_portrait(recording.source)):
        return None
    frames = as_tensor(portrait.frames).repeat(n_frames, 1, 1, 1)
    return Take((recording.speaker,), Footage(frames, portrait.face), is_photo=True)
