"""What people do to a square crop of a talking head before they post it, and to its sound."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from editing import RATE_HZ, SOUND_RATE_HZ, Video, read_frames, read_samples
from PIL import Image, ImageDraw, ImageFont

WORDS = "and that is why we have to TALK about what happens NEXT year".split()  # noqa: SIM905
GREY = 110
TWO_FACES_SIZE, SMALLER_FACE_LEFT = (640, 360), 390
DELAY_SECONDS, FADE_SECONDS = 0.2, 0.01
PADDING_SECONDS = 120


@dataclass(frozen=True)
class Material:
    path: Path
    others: list[Path]
    """Genuine clips, shuffled. The first is of another scene."""
    span: range
    """The frames that a passing edit covers."""

    @property
    def frames(self) -> np.ndarray:
        return read_frames(self.path)

    @property
    def partner(self) -> np.ndarray:
        """Another scene's frames, as many as its own."""
        frames = read_frames(self.others[0])
        return frames[np.arange(len(self.frames)).clip(max=len(frames) - 1)]

    def padding(self) -> tuple[list[Path], list[Path]]:
        """Choose the genuine clips that play before it and after it."""
        n_clips = round(PADDING_SECONDS * RATE_HZ / len(self.frames))
        paths = [self.others[n % len(self.others)] for n in range(n_clips)]
        n_before = n_clips * self.span.start // len(self.frames)
        return paths[:n_before], paths[n_before:]


Edit = Callable[[Material], Video]
Painter = Callable[[ImageDraw.ImageDraw, int, float], None]
"""Draws on a frame with this side, given the share of the edit that has passed."""


def painted(painter: Painter, clip: Material, throughout: bool = False) -> Video:
    frames = clip.frames.copy()
    span = range(len(frames)) if throughout else clip.span
    for number in span:
        image = Image.fromarray(frames[number])
        painter(ImageDraw.Draw(image, "RGBA"), image.width, (number - span.start) / len(span))
        frames[number] = image
    return Video(frames)


def paint_caption(draw: ImageDraw.ImageDraw, side: int, passed: float) -> None:
    """Write three words at a time over the chin, with a pause between the lines."""
    line, within = divmod(4 * passed, 1)
    if within < 0.75:
        text, font = " ".join(WORDS[3 * int(line) :][:3]), ImageFont.load_default(side // 10)
        draw.text(
            (side / 2, 0.82 * side), text, "white", font, "mm", stroke_width=2, stroke_fill="black"
        )


def paint_emoji(draw: ImageDraw.ImageDraw, side: int, passed: float) -> None:
    x, y, radius = side / 2, 0.82 * side, 0.12 * side
    draw.circle((x, y), radius, "gold", "darkorange", 2)
    for eye in (x - radius / 3, x + radius / 3):
        draw.circle((eye, y - radius / 4), radius / 8, "saddlebrown")
    draw.chord((x - radius / 2, y - radius / 3, x + radius / 2, y + radius / 1.5), 0, 180, "maroon")


def paint_logo(draw: ImageDraw.ImageDraw, side: int, passed: float) -> None:
    draw.rounded_rectangle(np.multiply(side, (0.55, 0.7, 0.95, 0.86)).tolist(), 5, (200, 0, 0, 170))
    draw.text((0.75 * side, 0.78 * side), "NEWS", "white", ImageFont.load_default(side // 9), "mm")


def paint_hand(draw: ImageDraw.ImageDraw, side: int, passed: float) -> None:
    x, skin, crease = 1.4 * passed - 0.2, (214, 160, 130), (160, 110, 88)
    for finger, top in enumerate((0.62, 0.57, 0.59, 0.65)):
        edges = x - 0.12 + 0.06 * finger, top, x - 0.06 + 0.06 * finger, 0.9
        draw.rounded_rectangle(np.multiply(side, edges).tolist(), side / 36, skin, crease)
    draw.ellipse(np.multiply(side, (x - 0.14, 0.76, x + 0.14, 1.15)).tolist(), skin)


def paint_microphone(draw: ImageDraw.ImageDraw, side: int, passed: float) -> None:
    head = side * (0.3 + 0.4 * passed), side * (1.1 - 0.38 * np.sin(np.pi * passed))
    draw.line((*head, head[0] + 0.2 * side, 1.5 * side), (20, 20, 20), side // 14)
    draw.circle(head, 0.09 * side, (55, 55, 60), (120, 120, 125), 2)


def filtered(filters: str, clip: Material, **encoding: int | str) -> Video:
    """Apply FFmpeg's filters, in which `first` and `last` stand for the span's frames."""
    span, side = clip.span, clip.frames.shape[1]
    return Video(clip.frames, filters.format(first=span[0], last=span[-1], side=side), **encoding)


def cut(clip: Material) -> Video:
    frames = clip.frames.copy()
    frames[clip.span] = clip.partner[clip.span]
    return Video(frames)


def jump_cut(clip: Material) -> Video:
    return Video(np.delete(clip.frames, clip.span, axis=0))


def freeze_frame(clip: Material) -> Video:
    frames = clip.frames.copy()
    frames[clip.span] = frames[clip.span.start]
    return Video(frames)


def slideshow(clip: Material) -> Video:
    stills = clip.frames[0], clip.partner[0], clip.frames[-1]
    return Video(np.repeat(stills, len(clip.span), axis=0))


def as_smaller_face(clip: Material) -> Video:
    (width, height), side = TWO_FACES_SIZE, 224
    frames = []
    for own, larger in zip(clip.frames, clip.partner, strict=True):
        image = Image.new("RGB", (width, height), (GREY,) * 3)
        image.paste(Image.fromarray(larger).resize((height, height)))
        image.paste(Image.fromarray(own).resize((side, side)), (SMALLER_FACE_LEFT, 68))
        frames.append(np.asarray(image))
    return Video(frames)


def in_hdr(transfer: str, clip: Material) -> Video:
    convert = (
        "scale=in_transfer=bt709:in_primaries=bt709:out_range=tv:out_color_matrix=bt2020nc"
        f":out_primaries=bt2020:out_transfer={transfer}"
    )
    return filtered(convert, clip, pixel_format="yuv420p10le", stateless=True)


def inside_genuine_video(clip: Material) -> Video:
    before, after = clip.padding()
    return Video(chain.from_iterable(map(read_frames, [*before, clip.path, *after])))


def with_own_sound(clip: Material) -> Video:
    return Video(clip.frames, samples=read_samples(clip.path))


def with_delayed_sound(clip: Material) -> Video:
    samples, delay = read_samples(clip.path), round(DELAY_SECONDS * SOUND_RATE_HZ)
    return Video(clip.frames, samples=np.pad(samples, (delay, 0))[:-delay])


def with_another_sound(clip: Material) -> Video:
    return Video(clip.frames, samples=read_samples(clip.others[0]))


def with_swapped_span(clip: Material) -> Video:
    """Fade to the sound of half a clip later, for the span."""
    samples = read_samples(clip.path)
    seconds = np.arange(len(samples)) / SOUND_RATE_HZ
    inside = np.minimum(seconds - clip.span.start / RATE_HZ, clip.span.stop / RATE_HZ - seconds)
    share = (inside / FADE_SECONDS).clip(0, 1)
    later = np.roll(samples, -(len(samples) // 2))
    return Video(clip.frames, samples=(1 - share) * samples + share * later)


encoded_again: Edit = partial(filtered, "null")
caption: Edit = partial(painted, paint_caption, throughout=True)
drifting: Edit = partial(
    filtered,
    "format=yuv420p, scale=448:448, pad=1472:540:512:46:0x6e6e6e, crop=960:540:'272-2*n':0",
)
"""The face, doubled in size, crosses a grey 960x540 frame at two pixels a frame."""

OVER_FORGERIES: dict[str, Edit] = {
    "encoded again": encoded_again,
    "caption": caption,
    "smaller of two faces": as_smaller_face,
    "PQ": partial(in_hdr, "smpte2084"),
    "HLG": partial(in_hdr, "arib-std-b67"),
}
SOUND_EDITS: dict[str, Edit] = {
    "own sound": with_own_sound,
    "delayed sound": with_delayed_sound,
    "other sound": with_another_sound,
    "swapped span": with_swapped_span,
}
HONEST_EDITS: dict[str, Edit] = {
    "encoded again": encoded_again,
    "caption": caption,
    "emoji": partial(painted, paint_emoji),
    "logo": partial(painted, paint_logo),
    "hand": partial(painted, paint_hand),
    "microphone": partial(painted, paint_microphone),
    "cut": cut,
    "jump cut": jump_cut,
    "zoom": partial(
        filtered,
        "zoompan=z='1+0.3*clip((in-{first})/4,0,1)*lte(in,{last})':d=1:s={side}x{side}"
        ":x='(iw-iw/zoom)/2':y='(ih-ih/zoom)*0.7'",
    ),
    "flash": partial(filtered, "hue=b='6*between(n,{first},{first}+5)*(1-(n-{first})/6)'"),
    "colour grade": partial(filtered, "curves=vintage:enable='between(n,{first},{last})'"),
    "freeze frame": freeze_frame,
    "slideshow": slideshow,
    "5 fps": partial(filtered, "fps=5", rate_hz=5),
    "50 fps": partial(filtered, "fps=50", rate_hz=50),
    "CRF 38": partial(filtered, "null", crf=38),
}
