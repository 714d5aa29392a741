"""A decoded picture as a player would show it, at any size."""

import math
from collections.abc import Callable
from typing import Any

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter
from PIL import Image

from erf_tfd.media.colours import has_rare_matrix, to_planes, to_rgb
from erf_tfd.media.opencv import import_opencv
from erf_tfd.media.tone_mapping import is_hdr

Extent = tuple[float, float]
"""From and to, as shares of a side."""

PLANES_OF_BYTES = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p")


class Canvas:
    """Scales the frames of one stream, and applies their rotation, mirroring and pixel shape."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: float) -> None:
        self._pixel_aspect = pixel_aspect
        # A scaler is slow to set up, so each output size keeps its own.
        self._scalers: dict[tuple[int, int], VideoReformatter] = {}
        self._to_planes = VideoReformatter()
        self._latest, self._drawings = first, dict[tuple, np.ndarray]()
        side_data = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (
            np.frombuffer(bytes(side_data), np.int32)[:5] if side_data else np.eye(3).flat[:5]
        )
        # The matrix shows the stored pixel (x, y) at (a x + c y, b x + d y).
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._steps = (-1 if down < 0 else 1, -1 if across < 0 else 1)

    def size(self, frame: av.VideoFrame) -> tuple[float, float]:
        """The width and height as shown."""
        width, height = frame.width * self._pixel_aspect, float(frame.height)
        return (height, width) if self._transposed else (width, height)

    def draw(self, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
        """The whole frame, upright, as RGB bytes [height, width, 3]."""
        return self._once(self._draw, frame, width, height)

    def _once(self, draw: Callable[..., np.ndarray], frame: av.VideoFrame, *how: Any) -> np.ndarray:
        """Keep the latest frame's drawings, since a slow stream shows a frame many times."""
        if frame is not self._latest:
            self._latest, self._drawings = frame, {}
        if how not in self._drawings:
            self._drawings[how] = draw(frame, *how)
        return self._drawings[how]

    def _draw(self, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
        stored = (height, width) if self._transposed else (width, height)
        if stored not in self._scalers:
            self._scalers[stored] = VideoReformatter()
        pixels = to_rgb(self._scalers[stored], frame, *stored)
        if self._transposed:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: self._steps[0], :: self._steps[1]]

    def draw_scaled(self, frame: av.VideoFrame, scale: float) -> np.ndarray:
        width, height = (max(2, 2 * round(side * scale / 2)) for side in self.size(frame))
        return self.draw(frame, width, height)

    def draw_part(
        self, frame: av.VideoFrame, across: Extent, down: Extent, size: int
    ) -> np.ndarray:
        """Draw a square, placed to a fraction of a pixel. Colours are converted last."""
        return self._once(self._draw_part, frame, across, down, size)

    def _draw_part(
        self, frame: av.VideoFrame, across: Extent, down: Extent, size: int
    ) -> np.ndarray:
        curve = frame.color_trc, frame.color_primaries
        keeps_curve, is_deep = is_hdr(frame) or has_rare_matrix(frame), is_hdr(frame)
        if frame.format.is_rgb or frame.format.has_palette or frame.planes[0].line_size < 0:
            layout = "gbrp10le" if is_deep else "gbrp"
            frame = self._to_planes.reformat(frame, format=layout, threads=1)  # And top row first.
        elif is_deep:  # In 8 bits, HDR's faces would be banded.
            frame = to_planes(self._to_planes, frame, "yuv420p10le")
        elif frame.format.name not in PLANES_OF_BYTES:
            frame = to_planes(self._to_planes, frame, "yuv420p")
        down, across = (
            (start, end) if step > 0 else (1 - end, 1 - start)
            for (start, end), step in zip((down, across), self._steps, strict=True)
        )
        stored = (down, across) if self._transposed else (across, down)
        part = av.VideoFrame(size, size, frame.format.name)
        part.colorspace, part.color_range = frame.colorspace, frame.color_range
        if keeps_curve:
            part.color_trc, part.color_primaries = curve
        for whole, small in zip(frame.planes, part.planes, strict=True):
            resized = np.asarray(_resized(whole, is_deep, *stored, (small.width, small.height)))
            _rows(small, is_deep)[:, : small.width] = resized.round() if is_deep else resized
        return self._draw(part, size, size)


def _rows(plane: VideoPlane, is_deep: bool) -> np.ndarray:
    """The plane's own memory, padding included."""
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
    return rows.view("<u2") if is_deep else rows


def _resized(
    plane: VideoPlane, is_deep: bool, across: Extent, down: Extent, size: tuple[int, int]
) -> Image.Image:
    sides, rows = (plane.width, plane.height), _rows(plane, is_deep)
    (left, right), (top, bottom) = (
        (max(0, start) * side, min(1, end) * side)
        for (start, end), side in zip((across, down), sides, strict=True)
    )
    # Averaging whole pixels is fast. Their grid is the picture's, or a gliding box would shimmer.
    step = 2 ** int(math.log2(max(1.0, min(right - left, bottom - top) / (1.5 * max(size)))))
    x, y = int(left // step) * step, int(top // step) * step
    ends = math.ceil(right / step) * step, math.ceil(bottom / step) * step
    around = x, y, min(ends[0], plane.width), min(ends[1], plane.height)
    box = (left - x) / step, (top - y) / step, (right - x) / step, (bottom - y) / step
    if is_deep:
        reduced = Image.fromarray(rows[y : around[3], x : around[2]].astype("f4")).reduce(step)
    elif step == 2 and around[2:] == ends:  # OpenCV gives the same bytes, ten times as fast.
        cv2, part = import_opencv(), rows[y : ends[1], x : ends[0]]
        reduced = Image.fromarray(cv2.resize(part, None, None, 0.5, 0.5, cv2.INTER_AREA))
    else:
        whole = Image.frombuffer("L", sides, rows, "raw", "L", plane.line_size, 1)
        reduced = whole.reduce(step, around)
    return reduced.resize(size, Image.Resampling.HAMMING, box)
