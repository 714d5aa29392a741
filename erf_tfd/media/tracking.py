"""Follow the main face of uncropped footage with a steady box."""

import av
import numpy as np
from PIL import Image

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.media.canvas import Canvas
from erf_tfd.media.faces import Box, find_face, find_face_near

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
    """Takes each frame of a stream in turn, and gives its face crop, or None without a face."""

    def __init__(self, canvas: Canvas, size: int) -> None:
        self._canvas = canvas
        self._size = size
        self._box: Box | None = None
        self._target = Box(0, 0, 1)
        self._last_seen = self._latest = np.empty(0)
        self._n_unseen = 0
        self._n_until_look = 0

    def crop(self, frame: av.VideoFrame) -> np.ndarray | None:
        self._n_until_look -= 1
        return self._follow(frame, self._box) if self._box else self._find(frame)

    def _find(self, frame: av.VideoFrame) -> np.ndarray | None:
        if self._n_until_look > 0 or not (face := self._look(frame)):
            return None
        self._box = self._target = face
        crop = self._cut(frame, face)
        self._last_seen = self._latest = _thumbnail(crop)
        self._n_unseen = 0
        return crop

    def _follow(self, frame: av.VideoFrame, box: Box) -> np.ndarray | None:
        self._box = box.towards(self._target, GLIDE_SHARE)
        crop = self._cut(frame, self._box)
        before, self._latest = self._latest, _thumbnail(crop)
        self._n_unseen += 1
        alike = self._latest @ self._last_seen > LEAST_LIKENESS
        moved_away = not alike and self._latest @ before > LEAST_LIKENESS_IN_A_SHOT
        if (moved_away or (alike and self._n_until_look <= 0)) and (face := self._look(frame)):
            if self._target.distance(face) > STEADY_DISTANCE:
                self._target = face
            self._last_seen, self._n_unseen = self._latest, 0
        elif not alike or self._n_unseen > LONGEST_UNSEEN_FRAMES:
            # Losing the face, as at a cut, costs this frame: the gap keeps the two shots apart.
            self._box, self._n_until_look = None, 0
            return None
        return crop

    def _look(self, frame: av.VideoFrame) -> Box | None:
        """The face being followed, or failing one, the largest."""
        self._n_until_look = LOOK_EVERY_FRAMES
        scale = min(1.0, SEARCH_PIXELS / min(self._canvas.size(frame)))
        picture = self._canvas.draw_scaled(frame, scale)
        face = find_face_near(picture, self._box.scaled(scale)) if self._box else find_face(picture)
        return face and face.scaled(1 / scale)

    def _cut(self, frame: av.VideoFrame, box: Box) -> np.ndarray:
        width, height = self._canvas.size(frame)
        side = min(CROP_SIDES * box.side, width, height)
        left = min(max(0, box.x - side / 2), width - side)
        top = min(max(0, box.y - side / 2), height - side)
        across, down = (left / width, (left + side) / width), (top / height, (top + side) / height)
        return self._canvas.draw_part(frame, across, down, self._size)


def _thumbnail(crop: np.ndarray) -> np.ndarray:
    """A coarse copy of the green, of unit length: the product of two is their correlation."""
    green = np.asarray(Image.fromarray(crop[::2, ::2, 1]).resize((12, 12), Image.Resampling.BOX))
    centred = green.ravel() - green.mean()
    return centred / (np.linalg.norm(centred) + 1e-6)
