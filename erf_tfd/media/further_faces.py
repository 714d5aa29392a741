"""Find and follow the faces other than the main one, and record where each is."""

from array import array
from dataclasses import dataclass, field

import av
import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.core.limits import MOST_TRACKS
from erf_tfd.media.canvas import Canvas
from erf_tfd.media.faces import Box, find_faces_quickly
from erf_tfd.media.tracking import CELL_PIXELS, CROP_SIDES, FaceTracker, cell_means, draw_for_search

FOLLOWED_PIXELS = 32
"""A crop of this side is enough to follow a face by."""
SEARCH_EVERY_FRAMES = 2 * FRAME_RATE_HZ
# A search costs as much as a second of video, so it covers only the cells that have changed.
CHANGED_LEVELS = 16
N_MARGIN_CELLS = 3
N_SURE_AGREEING = 10
"""The detector finds other things too, but seldom at so many places and sizes."""
LEAST_FACE_PIXELS = 48
"""A face that never grows to this has too little detail to judge, and raises false alarms."""


@dataclass
class _Appearance:
    """One face, for as long as it is followed without a break."""

    tracker: FaceTracker | None
    first_frame: int
    is_sure: bool = False
    is_large: bool = False
    edges: array = field(default_factory=lambda: array("f"))


class FurtherFaces:
    """Takes each frame after the main face's tracker has had it."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self._followed: list[_Appearance] = []
        self._ended: list[_Appearance] = []
        self._cells, self._next_search = np.empty(0), 0
        self._is_crowded = False

    def follow(self, number: int, frame: av.VideoFrame, main: FaceTracker) -> None:
        taken = [main.box] if main.box else []
        for face in self._followed:
            assert face.tracker
            is_unbroken = face.first_frame + len(face.edges) // 4 == number
            if not is_unbroken or face.tracker.crop(frame) is None:
                self._next_search = number + 1
                face.tracker = None
            elif not self._record(face, frame, taken):
                face.tracker = None
        self._ended += [face for face in self._followed if face.is_sure and not face.tracker]
        self._followed = [face for face in self._followed if face.tracker]
        for box in self._search(number, frame, main, taken):
            if any(map(box.overlaps, taken)):
                continue
            if len(taken) >= MOST_TRACKS:
                self._is_crowded = True
                break
            tracker = FaceTracker(self._canvas, FOLLOWED_PIXELS)
            tracker.start(frame, box)
            self._followed.append(face := _Appearance(tracker, number))
            self._record(face, frame, taken)

    def _record(self, face: _Appearance, frame: av.VideoFrame, taken: list[Box]) -> bool:
        """Note where a face is, unless another tracker has it."""
        assert face.tracker and face.tracker.box
        box = face.tracker.box
        if any(map(box.overlaps, taken)):
            return False
        taken.append(box)
        face.edges.extend(box.as_shares(*self._canvas.size(frame)))
        face.is_sure |= face.tracker.most_agreeing >= N_SURE_AGREEING
        face.is_large |= box.side >= LEAST_FACE_PIXELS
        return True

    def _search(
        self, number: int, frame: av.VideoFrame, main: FaceTracker, taken: list[Box]
    ) -> list[Box]:
        """List the faces that the main tracker has just found, or those where there is change."""
        if main.found is None and number < self._next_search:
            return []
        picture, scale = draw_for_search(self._canvas, frame)
        before, self._cells = self._cells, cell_means(picture)
        self._next_search = number + SEARCH_EVERY_FRAMES
        if main.found is not None:
            return main.found
        changed = np.ones(self._cells.shape, bool)
        if before.shape == changed.shape:
            changed = abs(self._cells - before) > CHANGED_LEVELS
        for box in taken:
            near = box.scaled(scale / CELL_PIXELS)
            rows, columns = np.indices(changed.shape) + 0.5
            reach = CROP_SIDES * near.side / 2
            changed &= np.maximum(abs(rows - near.y), abs(columns - near.x)) > reach
        found = []
        for down, across in _areas(changed):
            top, bottom, left, right = (
                CELL_PIXELS * n for n in (down.start, down.stop, across.start, across.stop)
            )
            part = picture[top:bottom, left:right]
            found += [box.moved(left, top).scaled(1 / scale) for box in find_faces_quickly(part)]
        return found

    def _sure_faces(self) -> list[_Appearance]:
        return self._ended + [face for face in self._followed if face.is_sure]

    def notes(self) -> list[str]:
        """Say which faces were left out."""
        notes = []
        if not all(face.is_large for face in self._sure_faces()):
            notes.append(f"a further face under {LEAST_FACE_PIXELS} pixels was not examined")
        if self._is_crowded:
            notes.append(f"faces beyond {MOST_TRACKS} at once were not examined")
        return notes

    def boxes(self, n_frames: int) -> list[np.ndarray]:
        """Put the appearances on as few tracks as hold them, each [frames, 4] with NaN gaps."""
        tracks: list[np.ndarray] = []
        faces = (face for face in self._sure_faces() if face.is_large)
        for face in sorted(faces, key=lambda face: face.first_frame):
            start, edges = face.first_frame, np.reshape(face.edges, (-1, 4))
            # A frame's gap keeps two faces of one track apart.
            free = (own for own in tracks if np.isnan(own[max(0, start - 1) : start + 1]).all())
            if (track := next(free, None)) is None:
                tracks.append(track := np.full((n_frames, 4), np.nan, np.float32))
            track[start : start + len(edges)] = edges
        return tracks


def _areas(changed: np.ndarray) -> list[tuple[slice, slice]]:
    """Give the rows and columns of each patch of changed cells, with a margin."""
    from scipy import ndimage  # Importing it is slow, and most clips need none of it.

    patches = ndimage.binary_opening(changed, np.ones((2, 2)))
    widened = ndimage.binary_dilation(patches, np.ones((3, 3)), N_MARGIN_CELLS)
    return ndimage.find_objects(ndimage.label(widened)[0])
