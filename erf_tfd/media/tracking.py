"""Follow one face of uncropped footage with a steady box."""

import av
import numpy as np
from PIL import Image

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.media.canvas import Canvas
from erf_tfd.media.faces import Box, find_face_near, find_faces

CROP_SIDES = 1.8
"""A crop's side in face sides: the framing of the face crops in public data sets."""
SEARCH_PIXELS = 360
"""The short side of the picture that is searched, so faces under a tenth of it are missed."""
LOOK_EVERY_FRAMES = 12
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
        return crop

    def _find(self, frame: av.VideoFrame) -> np.ndarray | None:
        if self._n_until_look > 0:
            return None
        self._n_until_look = LOOK_EVERY_FRAMES
        picture, scale = draw_for_search(self._canvas, frame)
        self.found = [face.scaled(1 / scale) for face in find_faces(picture)]
        return self.start(frame, self.found[0]) if self.found else None

    def _follow(self, frame: av.VideoFrame, box: Box) -> np.ndarray | None:
        self.box = box = box.towards(self._target, GLIDE_SHARE)
        crop = cut_face(self._canvas, frame, box, self._size)
        before, self._latest = self._latest, _thumbnail(crop)
        self._n_unseen += 1
        alike = self._latest @ self._last_seen > LEAST_LIKENESS
        moved_away = not alike and self._latest @ before > LEAST_LIKENESS_IN_A_SHOT
        if (moved_away or (alike and self._n_until_look <= 0)) and (face := self._look(frame, box)):
            if self._target.distance(face) > STEADY_DISTANCE:
                self._target = face
            self._last_seen, self._n_unseen = self._latest, 0
            self.most_agreeing = max(self.most_agreeing, face.n_agreeing)
        elif not alike or self._n_unseen > LONGEST_UNSEEN_FRAMES:
            # Losing the face, as at a cut, costs this frame: the gap keeps the two shots apart.
            self.box, self._n_until_look = None, 0
            return None
        return crop

    def _look(self, frame: av.VideoFrame, box: Box) -> Box | None:
        """Look for the face that is being followed."""
        self._n_until_look = LOOK_EVERY_FRAMES
        picture, scale = draw_for_search(self._canvas, frame)
        face = find_face_near(picture, box.scaled(scale))
        return face and face.scaled(1 / scale)


def draw_for_search(canvas: Canvas, frame: av.VideoFrame) -> tuple[np.ndarray, float]:
    """Draw a frame at the size that is searched, and give the scale of that."""
    scale = min(1.0, SEARCH_PIXELS / min(canvas.size(frame)))
    return canvas.draw_scaled(frame, scale), scale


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
