"""A decoded picture as a player would show it, at any size."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter


class Canvas:
    """Scales the frames of one stream, and applies their rotation, mirroring and pixel shape."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: float) -> None:
        self._pixel_aspect = pixel_aspect
        # A scaler is slow to set up, so each output size keeps its own.
        self._scalers: dict[tuple[int, int], VideoReformatter] = {}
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
        stored = (height, width) if self._transposed else (width, height)
        if stored not in self._scalers:
            self._scalers[stored] = VideoReformatter()
        scaled = self._scalers[stored].reformat(
            frame, *stored, format="rgb24", interpolation="AREA", threads=1
        )
        pixels = scaled.to_ndarray()
        if self._transposed:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: self._steps[0], :: self._steps[1]]

    def draw_scaled(self, frame: av.VideoFrame, scale: float) -> np.ndarray:
        width, height = (max(2, 2 * round(side * scale / 2)) for side in self.size(frame))
        return self.draw(frame, width, height)
