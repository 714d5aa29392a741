"""Follow the main face of uncropped footage with a steady box."""

import av
import numpy as np
from PIL import Image

from erf_tfd.clock import FRAME_RATE_HZ
from erf_tfd.media.canvas import Canvas
from erf_tfd.media.faces import Box, find_face, find_face_near

CROP_SIDES = 1.8
"""A crop's side in face sides: the framing of the face crops in public data sets."""
SEARCH_PIXELS = 288
"""The short side of the picture that is searched, so faces under a tenth of it are missed."""
LOOK_EVERY_FRAMES = 12
# The detector misses turned heads, so a face that still looks the same is kept for a while.
LONGEST_UNSEEN_FRAMES = 4 * FRAME_RATE_HZ
LEAST_LIKENESS = 0.45
# Detections jitter, and a jittering crop looks forged. The box glides, after a move of this share
# of its side.
STEADY_DISTANCE = 0.12
GLIDE_SHARE = 0.08


class FaceTracker:
    """Takes each frame of a stream in turn, and gives its face crop, or None without a face."""

    def __init__(self, canvas: Canvas, size: int) -> None:
        self._canvas = canvas
        self._size = size
        self._box: Box | None = None
        self._target = Box(0, 0, 1)
        self._last_seen = np.empty(0)
        self._n_unseen = 0
        self._n_until_look = 0

    def crop(self, frame: av.VideoFrame) -> np.ndarray | None:
        self._n_until_look -= 1
        crop = self._follow(frame, self._box) if self._box else None
        if crop is None and self._box:
            # Losing the face, as at a cut, costs this frame: the gap keeps the two shots apart.
            self._box, self._n_until_look = None, 0
            return None
        if self._n_until_look > 0:
            return crop
        self._n_until_look = LOOK_EVERY_FRAMES
        if face := self._look(frame):
            if self._box is None:
                self._box = self._target = face
            elif self._target.distance(face) > STEADY_DISTANCE:
                self._target = face
            crop = self._cut(frame, self._box) if crop is None else crop
            self._last_seen, self._n_unseen = _gist(crop), 0
        return crop

    def _follow(self, frame: av.VideoFrame, box: Box) -> np.ndarray | None:
        self._box = box.towards(self._target, GLIDE_SHARE)
        self._n_unseen += 1
        crop = self._cut(frame, self._box)
        alike = _gist(crop) @ self._last_seen > LEAST_LIKENESS
        return crop if alike and self._n_unseen <= LONGEST_UNSEEN_FRAMES else None

    def _look(self, frame: av.VideoFrame) -> Box | None:
        """The face being followed, or failing one, the largest."""
        scale = min(1.0, SEARCH_PIXELS / min(self._canvas.size(frame)))
        picture = self._canvas.draw_scaled(frame, scale)
        face = find_face_near(picture, self._box.scaled(scale)) if self._box else find_face(picture)
        return face and face.scaled(1 / scale)

    def _cut(self, frame: av.VideoFrame, box: Box) -> np.ndarray:
        shown_width, shown_height = self._canvas.size(frame)
        side = min(CROP_SIDES * box.side, shown_width, shown_height)
        # Shrink by a power of two while converting, and leave the rest to the exact crop.
        shrink = 2 ** int(np.log2(max(1.0, side / (1.5 * self._size))))
        picture = self._canvas.draw_scaled(frame, 1 / shrink)
        height, width = picture.shape[:2]
        left = np.clip(box.x - side / 2, 0, shown_width - side) * width / shown_width
        top = np.clip(box.y - side / 2, 0, shown_height - side) * height / shown_height
        x, y = int(left), int(top)
        across, down = side * width / shown_width, side * height / shown_height
        image = Image.fromarray(picture[y : y + int(down) + 2, x : x + int(across) + 2])
        right, bottom = min(left - x + across, image.width), min(top - y + down, image.height)
        size = (self._size, self._size)
        return np.asarray(
            image.resize(size, Image.Resampling.HAMMING, (left - x, top - y, right, bottom))
        )


def _gist(crop: np.ndarray) -> np.ndarray:
    """A coarse grey copy of unit length: the product of two is their correlation."""
    grey = np.asarray(Image.fromarray(crop).convert("L").resize((12, 12), Image.Resampling.BOX))
    centred = grey.ravel() - grey.mean()
    return centred / (np.linalg.norm(centred) + 1e-6)
