"""Re-render a mouth, a face or a whole picture over stretches of frames."""

from collections.abc import Sequence

import numpy as np
import torch
from skimage.registration import phase_cross_correlation
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.core.clock import FRAME_RATE_HZ, Span
from erf_tfd.forge import autoencoder
from erf_tfd.forge.footage import (
    MOUTH_BELOW_CENTRE,
    Footage,
    animate,
    as_tensor,
    displace,
    move_mouth,
    soften,
)
from erf_tfd.forge.reenactment import in_light_of, reenact

GENERATOR_SHARES = {
    "other-moment": 0.2,
    "average": 0.17,
    "warp": 0.08,
    "self-blend": 0.08,
    "autoencoder": 0.35,
    "reenactment": 0.06,
    "face-swap": 0.06,
}
WHOLE_CLIP_SHARES = {
    "other-moment": 0.08,
    "average": 0.1,
    "autoencoder": 0.32,
    "reenactment": 0.35,
    "face-swap": 0.15,
}
FACE_GENERATORS = ("reenactment", "face-swap")
WHOLE_FACE_SHARE = 0.5
"""Many systems change only the mouth, yet pass the whole face through their decoder."""
FAINT_SHARE = 0.4
"""The best systems lose little detail and keep the colour."""
DECODED_SHARE = 0.3
"""Of reenactments and swaps, given a GPU: the autoencoder draws the result."""


def forge_picture(
    footage: Footage,
    spans: Sequence[Span],
    generator: str,
    rng: np.random.Generator,
    portrait: Footage | None = None,
) -> Footage:
    """Forge spans of a picture. A portrait gives reenactments and swaps another person's face."""
    frames = footage.frames.clone()
    for span in spans:
        start, end = (round(seconds * FRAME_RATE_HZ) for seconds in span)
        original = Footage(footage.frames[start:end], footage.face)
        if generator in FACE_GENERATORS:
            is_throughout = end - start == len(frames)
            frames[start:end] = _new_face(original, generator, is_throughout, portrait, rng)
            continue
        donor = _new_mouth(footage, start, end, generator, rng)
        mask = _mask(footage, whole_face=False, rng=rng)
        donor = torch.lerp(original.frames, donor, mask)
        if rng.random() < WHOLE_FACE_SHARE:
            mask = _mask(footage, whole_face=True, rng=rng)
        if generator == "autoencoder":
            donor = _decode(Footage(donor, footage.face), rng)
        if generator != "autoencoder" or rng.random() < 0.25:
            # Without new lips, or without an edge in time, only the rendering gives it away.
            plain = generator == "self-blend" or end - start == len(frames)
            faint = generator == "autoencoder" or (not plain and rng.random() < FAINT_SHARE)
            donor = _render(donor, faint, rng)
        frames[start:end] = torch.lerp(original.frames, donor, mask)
    return Footage(frames, footage.face)


def _new_mouth(
    footage: Footage, start: int, end: int, generator: str, rng: np.random.Generator
) -> Tensor:
    original = footage.frames[start:end]

    def other_moment() -> Tensor:
        return _follow_head(_other_moment(footage, start, end, rng), original, footage)

    if generator == "autoencoder":
        generator = str(rng.choice(["other-moment", "average", "warp", "self-blend", "self-blend"]))
    if generator == "other-moment":
        return other_moment()
    if generator == "average":  # A decoder that is unsure draws the mean of what the lips might be.
        return torch.lerp(original if rng.random() < 0.4 else other_moment(), other_moment(), 0.4)
    return move_mouth(Footage(original, footage.face), rng) if generator == "warp" else original


def _new_face(
    original: Footage,
    generator: str,
    is_throughout: bool,
    portrait: Footage | None,
    rng: np.random.Generator,
) -> Tensor:
    is_whole_picture = generator == "reenactment" and is_throughout
    is_other_person = generator == "face-swap" or (is_whole_picture and rng.random() < 0.25)
    face = reenact(original, portrait if is_other_person else None, rng)
    lit = in_light_of(original.frames, face, rng)
    if rng.random() < 0.75:  # A warp cannot open a mouth, so a generator draws the inside.
        across, down = original.face_coordinates()
        lips = torch.exp(-((across / 0.2) ** 4) - ((down - MOUTH_BELOW_CENTRE) / 0.11) ** 4)
        face = torch.lerp(face, soften(lit, rng.uniform(1.2, 3)), lips)
    if not is_whole_picture:
        face = in_light_of(face, original.frames, rng)
    if autoencoder.is_fast() and rng.random() < DECODED_SHARE:
        face = autoencoder.redraw_face(face, original.face, rng)
    elif rng.random() < 0.4:
        face = _render(face, faint=True, rng=rng)
    if is_whole_picture:
        return face
    return torch.lerp(original.frames, face, _mask(original, whole_face=True, rng=rng))


def _decode(footage: Footage, rng: np.random.Generator) -> Tensor:
    """Pass a face through the autoencoder. Without a GPU, one frame is drawn and set in motion."""
    frames, face = footage.frames, footage.face
    if autoencoder.is_fast():
        return autoencoder.redraw_face(frames, face, rng)
    drawn = autoencoder.redraw_face(frames[rng.integers(len(frames))][None], face, rng)
    return _follow_head(animate(Footage(drawn, face), len(frames), rng).frames, frames, footage)


def _other_moment(footage: Footage, start: int, end: int, rng: np.random.Generator) -> Tensor:
    """The same face a little earlier or later."""
    last = len(footage.frames) - 1
    across, down = footage.face_coordinates()
    mouth = (across.abs() < 0.2) & ((down - MOUTH_BELOW_CENTRE).abs() < 0.1)
    size = rng.integers(1, 5), 1
    offsets = rng.choice([-1, 1], size) * rng.integers(4, 40, size)
    candidates = (last - abs(last - abs(np.arange(start, end) + offsets))).clip(0)

    def difference(moments: np.ndarray) -> float:
        change = footage.frames[moments[[0, -1]]] - footage.frames[[start, end - 1]]
        return float(change[..., mouth].abs().mean())

    # A forger changes what is said, so the mouth that differs most is taken.
    return footage.frames[max(candidates, key=difference)]


def _follow_head(donor: Tensor, original: Tensor, footage: Footage) -> Tensor:
    """Move each of the donor's frames to where the head is in the original's."""
    across, down = footage.face_coordinates()
    eyes_and_nose = torch.exp(-((across / 0.4) ** 2) - ((down + 0.05) / 0.3) ** 2)

    def edges(frames: Tensor) -> np.ndarray:
        grey = frames.mean(dim=1, keepdim=True)
        return F.avg_pool2d((grey - soften(grey, 6)) * eyes_and_nose, 2)[:, 0].numpy()

    shifts = 2 * torch.tensor(
        [
            phase_cross_correlation(now, then, upsample_factor=12, normalization=None)[0].tolist()
            for now, then in zip(edges(original), edges(donor), strict=True)
        ]
    )
    return displace(donor, shifts[:, 1, None, None], shifts[:, 0, None, None])


def _render(frames: Tensor, faint: bool, rng: np.random.Generator) -> Tensor:
    """Add a random mix of a decoder's faults: lost detail, sluggishness, jitter and a tint."""
    if rng.random() < 0.45:
        frames = _smooth_skin(frames, rng.uniform(3, 8) if faint else rng.uniform(6, 18), rng)
    else:
        frames = soften(frames, rng.uniform(1.2, 2) if faint else rng.uniform(1.6, 3.8))
        if rng.random() < 0.35:
            frames = torch.lerp(frames, soften(frames, 3), -rng.uniform(0.3, 1.2))
    if rng.random() < 0.4:  # The lips fade into the skin's colour.
        grey = frames.mean(dim=1, keepdim=True)
        frames = torch.lerp(frames, grey + soften(frames - grey, 14), rng.uniform(0.2, 0.8))
    if rng.random() < 0.3:
        frames = torch.lerp(frames, torch.cat([frames[:1], frames[:-1]]), rng.uniform(0.2, 0.5))
    if rng.random() < 0.5:
        jitter = rng.normal(0, rng.uniform(0.1, 0.6), (2, len(frames), 1, 1))
        offset = rng.normal(0, 0.7, (2, 1, 1, 1))
        frames = displace(frames, *as_tensor(jitter + offset))
    strength = rng.uniform(0, 0.6) if faint else rng.uniform(0.4, 2.0)
    frames = torch.lerp(frames, frames.mean(dim=1, keepdim=True), strength * rng.normal(0.02, 0.07))
    gains = 1 + strength * (rng.normal(0, 0.012, (3, 1, 1)) + rng.normal(0, 0.02))
    flicker = rng.normal(0, rng.uniform(0, 0.006), (len(frames), 1, 1, 1))
    return frames * as_tensor(gains + flicker)


def _smooth_skin(frames: Tensor, contrast: float, rng: np.random.Generator) -> Tensor:
    """Lose the detail that is fainter than `contrast` grey levels, and keep the strong edges."""
    detail = frames - soften(frames, rng.uniform(2.5, 6))
    strength = soften(detail.mean(dim=1, keepdim=True).square(), 3)
    return frames - detail * (contrast**2 / (strength + contrast**2))


def _mask(footage: Footage, whole_face: bool, rng: np.random.Generator) -> Tensor:
    """A soft-edged patch, anywhere between an ellipse and a rectangle."""
    across, down = footage.face_coordinates()
    if whole_face:
        centre, half_width, half_height = 0.08, rng.uniform(0.4, 0.55), rng.uniform(0.5, 0.65)
    else:
        centre = MOUTH_BELOW_CENTRE + rng.uniform(-0.02, 0.06)
        half_width, half_height = rng.uniform(0.25, 0.48), rng.uniform(0.18, 0.36)
    squareness = rng.uniform(2, 5)
    reach = (across / half_width).abs() ** squareness
    reach += ((down - centre) / half_height).abs() ** squareness
    return ((1 - reach ** (1 / squareness)) / rng.uniform(0.08, 0.5) + 0.5).clamp(0, 1)
