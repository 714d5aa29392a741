"""Follow one face of uncropped footage with a steady box."""

from collections.abc import Callable

import av
import numpy as np
from PIL import Image

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.media.canvas import Canvas
from erf_tfd.media.faces import (
    Box,
    find_close_up,
    find_face_near,
    find_faces,
    find_faces_quickly,
    find_turned_face_near,
)

CROP_SIDES = 1.8
"""A crop's side in face sides: the framing of the face crops in public data sets."""
SEARCH_PIXELS = 360
"""The short side of the picture that is searched, so faces under a tenth of it are missed."""
LOOK_EVERY_FRAMES = 12
# Once a face has not turned up, most searches are quick ones. A still picture gets none.
N_EAGER_SEARCHES, FULL_EVERY_SEARCHES, CLOSE_UP_EVERY_SEARCHES = 4, 8, 2
CELL_PIXELS, STILL_LEVELS = 12, 4
# The detector misses turned heads, so a face that still looks the same is kept for a while.
LONGEST_UNSEEN_FRAMES = 4 * FRAME_RATE_HZ
LEAST_LIKENESS = 0.45
LEAST_LIKENESS_IN_A_SHOT = 0.8
"""Of one frame to the next."""
# Detections jitter, and a jittering crop looks forged. The box glides, after a move of this share
# of its side.
STEADY_DISTANCE = 0.25
GLIDE_SHARE = 0.08


class FaceTracker:
    """Takes each frame of a stream in turn, and gives its face crop, or None without a face.

    Whenever it has no face, it takes the largest.
    """

    def __init__(self, canvas: Canvas, size: int) -> None:
        self._canvas = canvas
        self._size = size
        self.box: Box | None = None
        self.found: list[Box] | None = None
        """Every face of the latest frame, if it searched all of that."""
        self.most_agreeing = 0
        self.has_missed = False
        """Whether a full frontal search has failed, or a face was kept only by a lenient one."""
        self._lost: Box | None = None
        self._n_failed_searches, self._searched_cells = 0, np.empty(0)
        self._target = Box(0, 0, 1)
        self._last_seen = self._latest = np.empty(0)
        self._n_unseen = 0
        self._n_until_look = 0

    def crop(self, frame: av.VideoFrame) -> np.ndarray | None:
        self._n_until_look -= 1
        self.found = None
        return self._follow(frame, self.box) if self.box else self._find(frame)

    def start(self, frame: av.VideoFrame, face: Box) -> np.ndarray:
        self.box = self._target = face
        crop = cut_face(self._canvas, frame, face, self._size)
        self._last_seen = self._latest = _thumbnail(crop)
        self._n_unseen, self._n_until_look = 0, LOOK_EVERY_FRAMES
        self.most_agreeing = face.n_agreeing
        self._n_failed_searches, self._searched_cells = 0, np.empty(0)
        return crop

    def _find(self, frame: av.VideoFrame) -> np.ndarray | None:
        if self._n_until_look > 0:
            return None
        self._n_until_look = LOOK_EVERY_FRAMES
        picture, scale = draw_for_search(self._canvas, frame)
        cells, before = cell_means(picture), self._searched_cells
        if cells.shape == before.shape and (abs(cells - before) <= STILL_LEVELS).all():
            return None
        n_failed = self._n_failed_searches
        is_full = n_failed < N_EAGER_SEARCHES or n_failed % FULL_EVERY_SEARCHES == 0
        search = find_faces if is_full else find_faces_quickly
        self.found = [face.scaled(1 / scale) for face in search(picture)]
        if self.found:
            return self.start(frame, max(self.found, key=lambda face: face.side))
        self.has_missed = True
        if face := self._find_leniently(picture, scale):
            return self.start(frame, face.scaled(1 / scale))
        self._n_failed_searches, self._searched_cells = n_failed + 1, cells
        return None

    def _find_leniently(self, picture: np.ndarray, scale: float) -> Box | None:
        """Look where a face has lately been lost, and for a close-up."""
        lost = self._lost if self._n_failed_searches < N_EAGER_SEARCHES else None
        if lost and (face := find_turned_face_near(picture, lost.scaled(scale))):
            return face
        return None if self._n_failed_searches % CLOSE_UP_EVERY_SEARCHES else find_close_up(picture)

    def _follow(self, frame: av.VideoFrame, box: Box) -> np.ndarray | None:
        self.box = box = box.towards(self._target, GLIDE_SHARE)
        crop = cut_face(self._canvas, frame, box, self._size)
        before, self._latest = self._latest, _thumbnail(crop)
        self._n_unseen += 1
        alike = self._latest @ self._last_seen > LEAST_LIKENESS
        moved_away = not alike and self._latest @ before > LEAST_LIKENESS_IN_A_SHOT
        is_due = moved_away or (alike and self._n_until_look <= 0)
        face = self._look(frame, box, find_face_near) if is_due else None
        is_lost = not face and (not alike or self._n_unseen > LONGEST_UNSEEN_FRAMES)
        if is_lost and (alike or moved_away):
            face = self._look(frame, box, find_turned_face_near)
            self.has_missed |= bool(face)
        if face:
            if self._target.distance(face) > STEADY_DISTANCE:
                self._target = face
            self._last_seen, self._n_unseen = self._latest, 0
            self.most_agreeing = max(self.most_agreeing, face.n_agreeing)
        elif is_lost:
            # Losing the face, as at a cut, costs this frame: the gap keeps the two shots apart.
            self.box, self._lost, self._n_until_look = None, box, 0
            return None
        return crop

    def _look(
        self, frame: av.VideoFrame, box: Box, find: Callable[[np.ndarray, Box], Box | None]
    ) -> Box | None:
        """Look for the face that is being followed."""
        self._n_until_look = LOOK_EVERY_FRAMES
        picture, scale = draw_for_search(self._canvas, frame)
        face = find(picture, box.scaled(scale))
        return face and face.scaled(1 / scale)


def draw_for_search(canvas: Canvas, frame: av.VideoFrame) -> tuple[np.ndarray, float]:
    """Draw a frame at the size that is searched, and give the scale of that."""
    scale = min(1.0, SEARCH_PIXELS / min(canvas.size(frame)))
    return canvas.draw_scaled(frame, scale), scale


def cell_means(picture: np.ndarray) -> np.ndarray:
    """Average the green of each square cell."""
    n_down, n_across = (side // CELL_PIXELS for side in picture.shape[:2])
    green = picture[: n_down * CELL_PIXELS, : n_across * CELL_PIXELS, 1]
    return green.reshape(n_down, CELL_PIXELS, n_across, CELL_PIXELS).mean(axis=(1, 3))


def cut_face(canvas: Canvas, frame: av.VideoFrame, box: Box, size: int) -> np.ndarray:
    width, height = canvas.size(frame)
    side = min(CROP_SIDES * box.side, width, height)
    left = min(max(0, box.x - side / 2), width - side)
    top = min(max(0, box.y - side / 2), height - side)
    across, down = (left / width, (left + side) / width), (top / height, (top + side) / height)
    return canvas.draw_part(frame, across, down, size)


def _thumbnail(crop: np.ndarray) -> np.ndarray:
    """A coarse copy of the green, of unit length: the product of two is their correlation."""
    green = np.asarray(Image.fromarray(crop[::2, ::2, 1]).resize((12, 12), Image.Resampling.BOX))
    centred = green.ravel() - green.mean()
    return centred / (np.linalg.norm(centred) + 1e-6)
