"""Small pictures of a video at given moments. This runs in a decoding process."""

import io
import math
from collections import deque
from collections.abc import Iterator, Sequence

import av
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


def stills(path: UPath, moments: Sequence[float]) -> Iterator[tuple[float, bytes] | None]:
    """Each moment that has a picture, with its JPEG. None only shows that decoding goes on."""
    waiting = deque(sorted(moments))
    while waiting:  # A stream is timed once for each time that it is opened.
        with open_container(path) as container:
            yield from _nearby(container, waiting)


def _nearby(
    container: InputContainer, waiting: deque[float]
) -> Iterator[tuple[float, bytes] | None]:
    """Take moments off the queue, until it would be quicker to seek to the next."""
    if stream := picture_stream(container):
        far = WORTH_SEEKING_SECONDS if _keeps_time(container) else math.inf
        if waiting[0] > far:
            ticks = round((waiting[0] - LEAD_SECONDS) * av.time_base)
            container.seek((container.start_time or 0) + ticks)
        canvas = None
        for number, shown in enumerate(timed_frames(container, stream), 1):
            canvas = canvas or Canvas(shown.frame, float(stream.sample_aspect_ratio or 1))
            while waiting[0] < shown.end_seconds:
                yield (moment := waiting.popleft()), _as_jpeg(canvas, shown.frame)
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


def _as_jpeg(canvas: Canvas, frame: av.VideoFrame) -> bytes:
    pixels = canvas.draw_scaled(frame, min(1, LONGEST_SIDE_PIXELS / max(canvas.size(frame))))
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=75, optimize=True)
    return file.getvalue()
