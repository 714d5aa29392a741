"""A file's picture as square face frames at 25 fps, placed by their timestamps."""

from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from fractions import Fraction
from functools import partial
from itertools import chain, pairwise

import av
import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.core.tracks import Track
from erf_tfd.media.blocks import Block, Stream
from erf_tfd.media.canvas import Canvas
from erf_tfd.media.container import moving_streams, open_to_decode, picture_stream
from erf_tfd.media.decord_frames import decord_frames
from erf_tfd.media.faces import Box
from erf_tfd.media.further_faces import FurtherFaces
from erf_tfd.media.source import Source
from erf_tfd.media.stills import without_stills
from erf_tfd.media.timestamps import TimedFrame, priming_seconds, timed_frames
from erf_tfd.media.tone_mapping import is_hdr
from erf_tfd.media.tracking import FaceTracker, cut_face
from erf_tfd.runtime.parallel import read_ahead

READERS = {"pyav": timed_frames, "decord": decord_frames}
LARGEST_FACE_CROP_PIXELS = 512
LARGE_PIXELS, N_FRAMES_AHEAD = 1280 * 720, 4
"""Large frames are decoded on a thread, while the face is cut from those before."""
# Each 40 ms takes the picture on show near its middle. The exact middle is where 50 and 60 fps
# pictures change, and rounding in a container's timestamps would then decide which is taken.
SAMPLING_PHASE = 0.45
MILLISECOND = Fraction(1, 1000)
LONGEST_HOLD_SECONDS = 2.0
"""A picture that stays on show for longer is no further evidence."""

Cropper = Callable[[int, av.VideoFrame], np.ndarray | None]
"""Takes each frame with its number on the clock, and gives its crop if it has one."""


class Picture(Stream):
    def __init__(self, source: Source, size: int, longest_still_frames: int | None = None) -> None:
        super().__init__()
        self._longest_still_frames = longest_still_frames
        self._source = source
        self._size = size
        self._shape: tuple[int, ...] = (size, size, 3)

    def _blocks(self) -> Iterator[Block]:
        longest = self._longest_still_frames
        return without_stills(self._frames(), longest) if longest else self._frames()

    def _frames(self) -> Iterator[Block]:
        nothing = Block(np.zeros((1, *self._shape), np.uint8), np.zeros(1, bool))
        with open_to_decode(self._source.path) as container, ExitStack() as threads:
            stream = picture_stream(container)
            self.notes = _note_other_streams(moving_streams(container), stream)
            if not stream:
                return
            self.is_revised = bool(priming_seconds(container))
            pixel_aspect = float(stream.sample_aspect_ratio or 1)
            cropper, frames = None, READERS[self._source.reader](container, stream)
            if stream.cctx.width * stream.cctx.height >= LARGE_PIXELS:
                frames = threads.enter_context(closing(read_ahead(frames, N_FRAMES_AHEAD)))
            rate_hz = float(stream.guessed_rate or 0) * (stream.time_base == MILLISECOND)
            for number, frame in enumerate(self._shown(frames, rate_hz)):
                if frame is None:
                    yield nothing
                    continue
                self.is_revised |= is_hdr(frame)
                cropper = cropper or self._cropper(frame, pixel_aspect)
                face = cropper(number, frame)
                yield nothing if face is None else Block(face[None], np.ones(1, bool))
            if isinstance(cropper, _MainFace):
                self.track, *self.others = cropper.tracks(number + 1)
                self.notes += cropper.further.notes()
                self.is_revised |= cropper.tracker.has_missed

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

    def _cropper(self, first: av.VideoFrame, pixel_aspect: float) -> Cropper:
        canvas = Canvas(first, pixel_aspect)
        if self._source.track and self._source.track.boxes is not None:
            self.track = self._source.track
            return partial(_cut_recorded, canvas, self._source.track.boxes, self._size)
        short, long = sorted(canvas.size(first))
        cropped_already = long <= LARGEST_FACE_CROP_PIXELS and long < 1.05 * short
        if self._source.face == "whole" or (self._source.face == "auto" and cropped_already):
            return lambda _, frame: canvas.draw(frame, self._size, self._size)
        return _MainFace(canvas, self._size)


class RecordedFaces(Picture):
    """Several of a picture's further faces from one decoding, as [frames, faces, size, size, 3]."""

    def __init__(self, picture: Picture, tracks: Sequence[Track]) -> None:
        super().__init__(picture._source, picture._size)
        self._longest_still_face = picture._longest_still_frames
        self._boxes = [track.boxes for track in tracks if track.boxes is not None]
        self._shape = (len(tracks), *self._shape)

    def _cropper(self, first: av.VideoFrame, pixel_aspect: float) -> Cropper:
        canvas, blank = Canvas(first, pixel_aspect), np.zeros(self._shape[1:], np.uint8)

        def cut(number: int, frame: av.VideoFrame) -> np.ndarray:
            crops = (_cut_recorded(canvas, own, self._size, number, frame) for own in self._boxes)
            return np.stack([blank if crop is None else crop for crop in crops])

        return cut

    def split(self, blocks: Iterator[Block]) -> list[Iterator[Block]]:
        """Give each face's blocks. They must be read in step, since what one lags by is held."""
        queues = [deque[Block]() for _ in self._boxes]

        def face(index: int) -> Iterator[Block]:
            unread = np.isfinite(self._boxes[index][:, 0])
            while True:
                if not queues[index]:
                    if (block := next(blocks, None)) is None:
                        return
                    for queue in queues:
                        queue.append(block)
                block = queues[index].popleft()
                known, unread = np.split(unread, [len(block)])
                present = block.present & np.pad(known, (0, len(block) - len(known)))
                yield Block(block.values[:, index], present)

        faces, longest = map(face, range(len(queues))), self._longest_still_face
        return [without_stills(own, longest) if longest else own for own in faces]


class _MainFace:
    """Crops the main face, and records where it and every other face is."""

    def __init__(self, canvas: Canvas, size: int) -> None:
        self._canvas, self.tracker = canvas, FaceTracker(canvas, size)
        self.further = FurtherFaces(canvas)
        self._numbers, self._edges = array("i"), array("f")

    def __call__(self, number: int, frame: av.VideoFrame) -> np.ndarray | None:
        crop = self.tracker.crop(frame)
        self.further.follow(number, frame, self.tracker)
        if box := self.tracker.box:
            self._numbers.append(number)
            self._edges.extend(box.as_shares(*self._canvas.size(frame)))
        return crop

    def tracks(self, n_frames: int) -> list[Track]:
        """List the main face's track, and then the others."""
        main = np.full((n_frames, 4), np.nan, np.float32)
        main[np.asarray(self._numbers)] = np.reshape(self._edges, (-1, 4))
        if not (others := self.further.boxes(n_frames)):
            return [Track(boxes=main)]
        return [Track(number, boxes=own) for number, own in enumerate([main, *others], 1)]


def _note_other_streams(streams: list[av.VideoStream], main: av.VideoStream | None) -> list[str]:
    return [
        f"video stream {number} of {len(streams)} was not examined"
        + ": it has no decoder" * (stream.cctx is None)
        for number, stream in enumerate(streams, 1)
        if stream is not main
    ]


def _cut_recorded(
    canvas: Canvas, boxes: np.ndarray, size: int, number: int, frame: av.VideoFrame
) -> np.ndarray | None:
    if number >= len(boxes) or np.isnan(boxes[number, 0]):
        return None
    box = Box.from_shares(boxes[number].tolist(), *canvas.size(frame))
    return cut_face(canvas, frame, box, size)


def _unrounded(seconds: float, first: float, rate_hz: float) -> float:
    """Move a time to that of the nearest frame at a steady rate, if rounding explains the gap."""
    steady = first + round((seconds - first) * rate_hz) / rate_hz
    return steady if abs(steady - seconds) <= MILLISECOND else seconds
