"""Read a video's pictures at given moments. This runs in a decoding process."""

import io
import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from PIL import Image
from upath import UPath

from erf_tfd.media.canvas import Canvas
from erf_tfd.media.container import open_container, picture_stream
from erf_tfd.media.timestamps import DECODE_ORDER_FORMATS, timed_frames

LONGEST_SIDE_PIXELS = 192
WORTH_SEEKING_SECONDS = 10.0
LEAD_SECONDS = 1.0
"""A seek goes by the order of decoding, and so may land a few frames late."""
FRAMES_PER_SIGN_OF_LIFE = 250


class Shown(NamedTuple):
    """The frame on show at a moment."""

    seconds: float
    canvas: Canvas
    frame: av.VideoFrame

    def draw(self, longest_side_pixels: int) -> np.ndarray:
        scale = longest_side_pixels / max(self.canvas.size(self.frame))
        return self.canvas.draw_scaled(self.frame, min(1, scale))


def stills(path: UPath, moments: Sequence[float]) -> Iterator[tuple[float, bytes] | None]:
    """Each moment that has a picture, with its JPEG. None only shows that decoding goes on."""
    return (shown and (shown.seconds, _as_jpeg(shown)) for shown in frames_at(path, moments))


def frames_at(path: UPath, moments: Sequence[float]) -> Iterator[Shown | None]:
    """Yield the frame of each moment that has one. None only shows that decoding goes on."""
    waiting = deque(sorted(moments))
    while waiting:  # A stream is timed once for each time that it is opened.
        with open_container(path) as container:
            yield from _nearby(container, waiting)


def _nearby(container: InputContainer, waiting: deque[float]) -> Iterator[Shown | None]:
    """Take moments off the queue, until it would be quicker to seek to the next."""
    if stream := picture_stream(container):
        far = WORTH_SEEKING_SECONDS if _keeps_time(container) else math.inf
        if waiting[0] > far:
            ticks = round((waiting[0] - LEAD_SECONDS) * av.time_base)
            container.seek((container.start_time or 0) + ticks)
        canvas = None
        frames = pairwise(chain(timed_frames(container, stream), [None]))
        for number, (shown, following) in enumerate(frames, 1):
            assert shown
            canvas = canvas or Canvas(shown.frame, float(stream.sample_aspect_ratio or 1))
            while waiting[0] < (following.start_seconds if following else shown.end_seconds):
                yield Shown(moment := waiting.popleft(), canvas, shown.frame)
                if not waiting or waiting[0] - moment > far:
                    return
            if number % FRAMES_PER_SIGN_OF_LIFE == 0:
                yield None
    waiting.clear()


def _keeps_time(container: InputContainer) -> bool:
    """Whether a frame's time is known without reading all that comes before it."""
    restarts = av.format.Flags(container.format.flags) & av.format.Flags.ts_discont
    shuffled = container.format.name in DECODE_ORDER_FORMATS
    return bool(container.duration) and not restarts and not shuffled


def _as_jpeg(shown: Shown) -> bytes:
    pixels = shown.draw(LONGEST_SIDE_PIXELS)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=75, optimize=True)
    return file.getvalue()
