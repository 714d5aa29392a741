"""Decide how a take's picture is forged, if it is, and then film and edit it."""

from dataclasses import dataclass

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, Span
from erf_tfd.forge import picture
from erf_tfd.forge.camera import add_camera_effects, simulate_camera
from erf_tfd.forge.editing import edit
from erf_tfd.forge.footage import Footage, animate, as_bytes
from erf_tfd.forge.material import Material
from erf_tfd.forge.spans import choose, draw_spans
from erf_tfd.forge.takes import Take, draw_recording, video_take

GENERATED_VIDEO_SHARE = 0.22
"""Of forged videos: a generator's own video takes their place."""
WHOLE_CLIP_SHARE = 0.27
"""Of the others."""


@dataclass(frozen=True)
class Shot:
    frames: np.ndarray
    """RGB bytes [frames, 224, 224, 3]."""
    spans: list[Span]
    generator: str | None
    edits: tuple[str, ...]


def film(take: Take, is_forged: bool, material: Material, rng: np.random.Generator) -> Shot:
    """Forge a take's picture if asked to. Either way it gets the same chance of honest edits."""
    assert take.footage
    spans, generator = [(0.0, take.n_frames / FRAME_RATE_HZ)] * is_forged, None
    footage = take.footage
    if is_forged and take.is_photo:
        footage, generator = animate(footage, take.n_frames, rng), "animated-photo"
    elif is_forged and rng.random() < GENERATED_VIDEO_SHARE:
        footage, generator = _generated_video(take, material, rng) or (footage, None)
    footage = add_camera_effects(footage, rng)
    if is_forged and not generator:
        is_whole = rng.random() < WHOLE_CLIP_SHARE
        spans = spans if is_whole else draw_spans("visual", np.ones(take.n_frames, bool), rng)
        generator = choose(picture.WHOLE_CLIP_SHARES if is_whole else picture.GENERATOR_SHARES, rng)
        needs_portrait = generator in picture.FACE_GENERATORS and "still" in material.genuine
        portrait = draw_recording(material, "still", 1, rng).footage if needs_portrait else None
        footage = picture.forge_picture(footage, spans, generator, rng, portrait)
    filmed = simulate_camera(footage, rng, is_photo=take.is_photo and not is_forged)
    frames, spans, edits = edit(filmed, spans, rng)
    return Shot(as_bytes(frames), spans, generator if spans else None, edits)


def _generated_video(
    take: Take, material: Material, rng: np.random.Generator
) -> tuple[Footage, str | None] | None:
    """Draw a generated picture of a take's length and pace. Its own sound is never used."""
    shown = (np.arange(take.n_frames) * take.pace).astype(int)
    recording = material.pick_generated_video(rng)
    drawn = video_take(recording, shown[-1] + 1, rng) if recording else None
    if recording and drawn and drawn.footage and drawn.n_frames > shown[-1]:
        return Footage(drawn.footage.frames[shown], drawn.footage.face), recording.generator
    return None
