"""Things that an honest editor lays over a picture, or that pass before a face."""

from string import ascii_lowercase
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from torch import Tensor

from erf_tfd.forge.footage import MOUTH_BELOW_CENTRE, SIZE, Footage, as_tensor, displace, wander
from erf_tfd.forge.spans import draw_stretch

SKIN_COLOURS = ((240, 200, 175), (90, 55, 40))


def caption(footage: Footage, rng: np.random.Generator) -> Tensor:
    """Show lines of text one after another, most often over the mouth or the chin."""
    frames, start = footage.frames.clone(), int(rng.integers(12))
    font = ImageFont.load_default(int(rng.integers(9, 34)))
    height = min(_place(footage, rng)[1] + rng.uniform(0, 20), SIZE - 12)
    ink = _colour(rng) if rng.random() < 0.4 else (255, 255, 255)
    outline, box_opacity = int(rng.integers(4)), int(rng.choice([0, 0, 150, 255]))
    style: dict[str, Any] = {"font": font, "anchor": "mm", "stroke_width": outline}
    longest, is_upper = rng.choice([10, 25, 50]), rng.random() < 0.4
    while start < len(frames):
        text = "".join(rng.choice([*ascii_lowercase, *"     "], rng.integers(3, 28)))
        text = text.upper() if is_upper else text
        layer, draw = _new_layer()
        draw.rectangle(draw.textbbox((SIZE / 2, height), text, **style), (0, 0, 0, box_opacity))
        draw.text((SIZE / 2, height), text, ink, stroke_fill="black", **style)
        shown = slice(start, start + int(rng.integers(4, longest)))
        frames[shown] = _composite(frames[shown], _as_frames(layer))
        start = shown.stop + int(rng.integers(15)) * (rng.random() < 0.5)
    return frames


def sticker(footage: Footage, rng: np.random.Generator) -> Tensor:
    """Show a sticker, an emoji or a logo for a while. Some move, and some are translucent."""
    (x, y), radius = _place(footage, rng), footage.face.side * rng.uniform(0.08, 0.42)
    layer, draw = _new_layer()
    opacity = 255 if rng.random() < 0.75 else int(rng.integers(90, 230))
    for part in range(rng.integers(1, 7)):
        centre = np.array([x, y]) + rng.uniform(-0.5, 0.5, 2) * radius * (part > 0)
        reach = radius * rng.uniform(0.6, 1, 2) * (rng.uniform(0.1, 0.5) if part else 1)
        bounds, fill = (*(centre - reach), *(centre + reach)), (*_colour(rng), opacity)
        if (shape := rng.integers(3)) == 0:
            draw.ellipse(bounds, fill)
        elif shape == 1:
            draw.rectangle(bounds, fill)
        else:
            draw.polygon([tuple(centre + reach * rng.uniform(-1.4, 1.4, 2)) for _ in "12345"], fill)
    frames, shown = footage.frames.clone(), draw_stretch(len(footage.frames), rng)
    n_frames, restlessness = len(frames[shown]), rng.uniform(0, 12) * (rng.random() < 0.35)
    across, down = (restlessness * wander(n_frames, 4, rng) for _ in range(2))
    moved = displace(_as_frames(layer).expand(n_frames, -1, -1, -1), across, down)
    frames[shown] = _composite(frames[shown], moved)
    return frames


def occlusion(footage: Footage, rng: np.random.Generator) -> Tensor:
    """Raise a hand or a microphone before the mouth, and lower it again."""
    (x, y), side = _place(footage, rng), footage.face.side
    layer, draw = _new_layer()
    is_hand, base = rng.random() < 0.6, np.array([x + rng.normal(0, 0.6) * side, 1.2 * SIZE])
    colour = np.linspace(*SKIN_COLOURS, 9)[rng.integers(9)] if is_hand else rng.uniform(5, 70, 3)
    for _ in range(5 if is_hand else 1):
        tip = np.array([x, y]) + rng.normal(0, 0.13 * is_hand, 2) * side
        fill = tuple((colour * rng.uniform(0.8, 1.05)).astype(int).tolist())
        width = side * rng.uniform(0.1, 0.18)
        draw.line([tuple(base), tuple(tip)], fill, round(width))
        draw.circle(tuple(tip), width * (0.5 if is_hand else 1.3), fill)
    thing = _as_frames(layer.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 2.5))))
    thing[:, :3] *= 1 + 0.04 * as_tensor(rng.normal(size=(SIZE, SIZE)))
    n_frames = len(footage.frames)
    shown, ticks = draw_stretch(n_frames, rng), torch.arange(n_frames).view(-1, 1, 1)
    away = torch.maximum(shown.start - ticks, ticks - shown.stop).clamp(min=0) / rng.uniform(2, 10)
    across, down = (rng.uniform(0, 8) * wander(n_frames, 4, rng) for _ in range(2))
    moved = displace(thing.expand(n_frames, -1, -1, -1), across, down + SIZE * away**2, "border")
    return _composite(footage.frames, moved)


def _place(footage: Footage, rng: np.random.Generator) -> tuple[float, float]:
    if rng.random() < 0.25:
        return rng.uniform(0, SIZE), rng.uniform(0, SIZE)
    face = footage.face
    across, down = rng.normal([0, MOUTH_BELOW_CENTRE + 0.1], 0.12)
    return face.x + across * face.side, face.y + down * face.side


def _colour(rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(rng.integers(-80, 336, 3).clip(0, 255).tolist())


def _new_layer() -> tuple[Image.Image, ImageDraw.ImageDraw]:
    layer = Image.new("RGBA", (SIZE, SIZE))
    return layer, ImageDraw.Draw(layer)


def _as_frames(layer: Image.Image) -> Tensor:
    return as_tensor(np.array(layer)).permute(2, 0, 1)[None]


def _composite(frames: Tensor, layer: Tensor) -> Tensor:
    return torch.lerp(frames, layer[:, :3], layer[:, 3:] / 255)
