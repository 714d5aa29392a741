"""Make one labelled clip: a genuine take, harmless events, forgeries, and then degradation."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.signal.windows import tukey

from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLES_PER_FRAME, Modality, Span
from erf_tfd.forge import picture
from erf_tfd.forge.acoustics import simulate_recording
from erf_tfd.forge.camera import add_camera_effects, lower_frame_rate, simulate_camera
from erf_tfd.forge.channels import apply_channels
from erf_tfd.forge.footage import Footage
from erf_tfd.forge.material import Material
from erf_tfd.forge.sound import Edit
from erf_tfd.forge.spans import choose, draw_spans
from erf_tfd.forge.speech import make_speech
from erf_tfd.forge.takes import SHORTEST_FRAMES, Take, draw_recording, draw_take
from erf_tfd.forge.writer import encode_mp4

FORGED_SHARE = 0.68
"""Of clips, whatever streams they have, so that the streams say nothing of the label."""
WHOLE_CLIP_SHARE = 0.1
"""Of forged pictures."""
NEXT_SHOT_SHARE = 0.1
LOWER_FRAME_RATE_SHARE = 0.1


@dataclass
class Clip:
    take: Take
    frames: np.ndarray | None = None
    samples: np.ndarray | None = None
    spans: dict[Modality, list[Span]] = field(default_factory=lambda: {"audio": [], "visual": []})
    generators: list[str] = field(default_factory=list)
    edit: Edit | None = None
    channels: tuple[str, ...] = ()


def make_clip(
    material: Material, picture_share: float, rng: np.random.Generator
) -> tuple[Clip, bytes]:
    # With a generator each, a change to one stream's recipe leaves the other stream as it was.
    for_sound, for_picture, for_file, for_next = rng.spawn(4)
    clip = Clip(take := draw_take(material, picture_share, rng))
    forged = _choose_streams(take, rng)
    speech = make_speech(take, "audio" in forged, material, for_sound)
    clip.take, clip.spans["audio"], clip.edit = speech.take, speech.spans, speech.edit
    clip.generators += filter(None, [speech.generator])
    if speech.take.samples is not None:
        clip.samples, clip.channels = apply_channels(
            speech.take.samples, for_sound, material.ambience
        )
    if speech.take.footage:
        footage = add_camera_effects(speech.take.footage, for_picture)
        if "visual" in forged:
            footage = _forge_picture(clip, footage, for_picture)
        clip.frames = simulate_camera(footage, for_picture)
        if for_picture.random() < LOWER_FRAME_RATE_SHARE:
            clip.frames, clip.spans["visual"] = lower_frame_rate(
                clip.frames, clip.spans["visual"], for_picture.choice([12, 15, 20, 24])
            )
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


def _forge_picture(clip: Clip, footage: Footage, rng: np.random.Generator) -> Footage:
    n_frames = len(footage.frames)
    clip.spans["visual"] = [(0.0, n_frames / FRAME_RATE_HZ)]
    if rng.random() >= WHOLE_CLIP_SHARE:
        clip.spans["visual"] = draw_spans("visual", np.ones(n_frames, bool), rng)
    clip.generators.append(choose(picture.GENERATOR_SHARES, rng))
    return picture.forge_picture(footage, clip.spans["visual"], clip.generators[-1], rng)


def _add_next_shot(clip: Clip, material: Material, rng: np.random.Generator) -> None:
    """Follow a clip of one stream with a genuine one of another place, as a programme does."""
    n_frames = int(rng.integers(SHORTEST_FRAMES * 6 // 5, 2 * SHORTEST_FRAMES))
    if clip.samples is None and clip.frames is not None and "video" in material.genuine:
        following = draw_recording(material, "video", n_frames, rng)
        assert following.footage
        clip.frames = np.concatenate(
            [clip.frames, simulate_camera(add_camera_effects(following.footage, rng), rng)]
        )
    elif clip.frames is None and clip.samples is not None:
        following = draw_recording(material, "sound", n_frames, rng)
        assert following.samples is not None
        parts = (
            clip.samples,
            apply_channels(simulate_recording(following.samples, rng), rng, material.ambience)[0],
        )
        fades = (tukey(len(part), 2 * SAMPLES_PER_FRAME / len(part)) for part in parts)
        clip.samples = np.concatenate(list(map(np.multiply, parts, fades)), dtype=np.float32)
    else:
        return
    speakers, events = clip.take.speakers + following.speakers, (*clip.take.events, "next-shot")
    clip.take = replace(clip.take, speakers=speakers, events=events)


def _encode(clip: Clip, rng: np.random.Generator) -> bytes:
    """Encode a clip. At a low bitrate key frames jump, which must not pass for an edge."""
    return encode_mp4(
        clip.frames,
        clip.samples,
        crf=int(rng.integers(29, 38) if rng.random() < 0.15 else rng.integers(17, 29)),
        codec="mpeg4" if rng.random() < 0.1 else "h264",
        key_frame_interval=int(rng.choice([12, 25, 50, 250, 250, 250])),
        sound_rate_hz=int(rng.choice([16_000, 32_000, 44_100, 44_100, 48_000])),
        sound_bits_per_second=int(rng.choice([48_000, 64_000, 64_000, 96_000, 128_000])),
    )
