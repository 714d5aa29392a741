"""A file's picture as square face frames at 25 fps, placed by their timestamps."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import chain, pairwise

import av
import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.media.blocks import Block, Stream
from erf_tfd.media.canvas import Canvas
from erf_tfd.media.container import open_to_decode, picture_stream
from erf_tfd.media.decord_frames import decord_frames
from erf_tfd.media.source import Source
from erf_tfd.media.timestamps import TimedFrame, priming_seconds, timed_frames
from erf_tfd.media.tone_mapping import is_hdr
from erf_tfd.media.tracking import FaceTracker

READERS = {"pyav": timed_frames, "decord": decord_frames}
LARGEST_FACE_CROP_PIXELS = 512
# Each 40 ms takes the picture on show near its middle. The exact middle is where 50 and 60 fps
# pictures change, and rounding in a container's timestamps would then decide which is taken.
SAMPLING_PHASE = 0.45
MILLISECOND = Fraction(1, 1000)
LONGEST_HOLD_SECONDS = 2.0
"""A picture that stays on show for longer is no further evidence."""


class Picture(Stream):
    def __init__(self, source: Source, size: int) -> None:
        super().__init__()
        self._source = source
        self._size = size

    def _blocks(self) -> Iterator[Block]:
        nothing = Block(np.zeros((1, self._size, self._size, 3), np.uint8), np.zeros(1, bool))
        with open_to_decode(self._source.path) as container:
            if not (stream := picture_stream(container)):
                return
            self.is_revised = bool(priming_seconds(container))
            crop, frames = None, READERS[self._source.reader](container, stream)
            is_rounded = stream.time_base == MILLISECOND
            for frame in self._shown(frames, float(stream.guessed_rate or 0) * is_rounded):
                if frame is None:
                    yield nothing
                    continue
                self.is_revised |= is_hdr(frame)
                crop = crop or self._cropper(frame, float(stream.sample_aspect_ratio or 1))
                face = crop(frame)
                yield nothing if face is None else Block(face[None], np.ones(1, bool))

    def _shown(
        self, frames: Iterator[TimedFrame], rate_hz: float
    ) -> Iterator[av.VideoFrame | None]:
        """Yield the picture on show at each tick of the clock; None if there is no intact one.

        With a `rate_hz`, the frames' times were rounded from that rate's, and are put back.
        """
        n_ticks, first = 0, None
        intact, started = True, False
        for timed, following in pairwise(chain(frames, [None])):
            assert timed is not None
            # Damage smears over every picture until the next key frame.
            intact = not timed.after_damage and (intact or timed.frame.key_frame)
            self.damaged |= not intact
            stated = following.start_seconds if following else timed.end_seconds
            first = timed.start_seconds if first is None else first
            until = _unrounded(stated, first, rate_hz) if rate_hz else stated
            nearest = (
                round(until * FRAME_RATE_HZ - SAMPLING_PHASE) + SAMPLING_PHASE
            ) / FRAME_RATE_HZ
            self.is_revised |= (nearest < until) != (nearest < stated)
            while (tick := (n_ticks + SAMPLING_PHASE) / FRAME_RATE_HZ) < until:
                started = started or tick >= timed.start_seconds - 0.5 / FRAME_RATE_HZ
                lost = following and following.after_damage and tick >= timed.end_seconds
                frozen = tick > timed.start_seconds + LONGEST_HOLD_SECONDS
                yield timed.frame if started and intact and not (lost or frozen) else None
                n_ticks += 1
            self.end_seconds = max(self.end_seconds, stated)

    def _cropper(
        self, first: av.VideoFrame, pixel_aspect: float
    ) -> Callable[[av.VideoFrame], np.ndarray | None]:
        canvas = Canvas(first, pixel_aspect)
        short, long = sorted(canvas.size(first))
        cropped_already = long <= LARGEST_FACE_CROP_PIXELS and long < 1.05 * short
        if self._source.face == "whole" or (self._source.face == "auto" and cropped_already):
            return lambda frame: canvas.draw(frame, self._size, self._size)
        return FaceTracker(canvas, self._size).crop


def _unrounded(seconds: float, first: float, rate_hz: float) -> float:
    """Move a time to that of the nearest frame at a steady rate, if rounding explains the gap."""
    steady = first + round((seconds - first) * rate_hz) / rate_hz
    return steady if abs(steady - seconds) <= MILLISECOND else seconds
