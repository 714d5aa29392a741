"""Make one labelled clip: a genuine take, harmless events, forgeries, and then degradation."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.signal.windows import tukey

from erf_tfd.core.clock import SAMPLES_PER_FRAME, Modality, Span
from erf_tfd.forge.acoustics import simulate_recording
from erf_tfd.forge.filming import film
from erf_tfd.forge.material import Material
from erf_tfd.forge.recordings import Kind
from erf_tfd.forge.sound import Edit
from erf_tfd.forge.speech import make_speech
from erf_tfd.forge.takes import SHORTEST_FRAMES, Take, draw_recording, draw_take
from erf_tfd.forge.transmission import apply_channels, background_alone
from erf_tfd.forge.writer import encode_mp4

FORGED_SHARE = 0.68
"""Of clips, whatever streams they have, so that the streams say nothing of the label."""
NEXT_SHOT_SHARE = 0.1
BACKGROUND_SHARE = 0.06
"""Of genuine sounds with no picture: there is only music or noise."""
SMALLER_SHARE = 0.2
"""Of pictures. They are stored smaller, as a face in a wide shot is."""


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
    if (samples := speech.take.samples) is not None:
        if not forged and not take.footage and for_sound.random() < BACKGROUND_SHARE:
            samples = background_alone(len(samples), material.ambience, for_sound)
        clip.samples, clip.channels = apply_channels(samples, for_sound, material.ambience)
    if take.footage:
        shot = film(speech.take, "visual" in forged, material, for_picture)
        clip.frames, clip.spans["visual"] = shot.frames, shot.spans
        clip.generators += filter(None, [shot.generator])
        clip.take = replace(clip.take, events=clip.take.events + shot.edits)
    if take.is_photo or for_next.random() < NEXT_SHOT_SHARE:
        _add_next_shot(clip, material, for_next)
    return clip, _encode(clip, for_file)


def _choose_streams(take: Take, rng: np.random.Generator) -> tuple[Modality, ...]:
    if rng.random() >= FORGED_SHARE:
        return ()
    if take.samples is None:
        return ("visual",)
    choices: list[tuple[Modality, ...]] = [("audio",), ("visual",), ("audio", "visual")]
    return choices[rng.integers(len(choices)) if take.footage else 0]


def _add_next_shot(clip: Clip, material: Material, rng: np.random.Generator) -> None:
    """Follow a clip of one stream with a genuine one of another place, as a programme does."""
    n_frames = int(rng.integers(SHORTEST_FRAMES * 6 // 5, 2 * SHORTEST_FRAMES))
    if clip.samples is None and clip.frames is not None and "video" in material.genuine:
        kind: Kind = "still" if clip.take.is_photo else "video"
        following = draw_recording(material, kind, n_frames, rng)
        clip.frames = np.concatenate([clip.frames, film(following, False, material, rng).frames])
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
        crf=int(rng.integers(29, 38) if rng.random() < 0.12 else rng.integers(14, 29)),
        side=2 * int(rng.integers(40, 100)) if rng.random() < SMALLER_SHARE else None,
        codec="mpeg4" if rng.random() < 0.1 else "h264",
        key_frame_interval=int(rng.choice([12, 25, 50, 250, 250, 250])),
        sound_rate_hz=int(rng.choice([16_000, 32_000, 44_100, 44_100, 48_000])),
        sound_bits_per_second=int(rng.choice([48_000, 64_000, 64_000, 96_000, 96_000])),
    )
