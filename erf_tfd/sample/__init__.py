"""A small demonstration, made from openly licensed material: see CREDITS.md beside this file."""

from importlib.resources import files

import numpy as np
import soundfile
from PIL import Image
from skimage.data import astronaut

from erf_tfd.core.clock import SAMPLES_PER_FRAME, Modality, Span
from erf_tfd.forge.camera import simulate_camera
from erf_tfd.forge.footage import animate, as_bytes, as_still, with_margin
from erf_tfd.forge.picture import forge_picture
from erf_tfd.forge.sound import forge_sound
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.faces import Box

PLANTED: dict[Modality, list[Span]] = {"audio": [(1.9, 2.7)], "visual": [(4.4, 5.4)]}
PLAIN_FORGERY_SEED = 23
"""Chosen for a forgery that the shipped model finds clearly. Many draws are subtler."""
PORTRAIT_BOX = (140, 30, 310, 200)
FACE = Box(111.5, 112.5, 95.0)
"""Given, so that the sample does not change with the face detector."""


def speech() -> np.ndarray:
    """Seven seconds of genuine speech, at 16 kHz."""
    with (files(__name__) / "speech.flac").open("rb") as file:
        return soundfile.read(file, dtype="float32")[0]


def make_streams(
    spans: dict[Modality, list[Span]], samples: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The frames and samples of a portrait set in motion, forged over the given spans."""
    samples = speech() if samples is None else samples
    portrait = as_still(with_margin(Image.fromarray(astronaut()).crop(PORTRAIT_BOX)), FACE)
    # Separate generators keep everything but the forgeries the same from clip to clip.
    moving, filming, picture = np.random.default_rng(0).spawn(3)
    sound = np.random.default_rng(PLAIN_FORGERY_SEED)
    footage = animate(portrait, len(samples) // SAMPLES_PER_FRAME, moving)
    frames = simulate_camera(
        forge_picture(footage, spans.get("visual", []), "other-moment", picture), filming
    )
    return as_bytes(frames.frames), forge_sound(
        samples, spans.get("audio", []), "mel", sound, joins="hard"
    )


def make_sample() -> dict[str, bytes]:
    """One clip as an MP4, without and with the planted forgeries."""
    return {
        "untouched.mp4": encode_mp4(*make_streams({})),
        "forged.mp4": encode_mp4(*make_streams(PLANTED)),
    }
