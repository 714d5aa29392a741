"""Find faces with the cascade that scikit-image bundles."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from skimage.data import lbp_frontal_face_cascade_filename
from skimage.feature import Cascade

SMALLEST_FACE_PIXELS = 30
"""Near the cascade's own window of 24 pixels, leaves and wire pass for faces."""


@dataclass(frozen=True)
class Box:
    """A square, by its centre and side in pixels. A face's runs from the brows to the chin."""

    x: float
    y: float
    side: float

    def scaled(self, factor: float) -> "Box":
        return Box(self.x * factor, self.y * factor, self.side * factor)

    def distance(self, other: "Box") -> float:
        """How far the other box has moved or grown, in sides of this one."""
        moved = np.hypot(other.x - self.x, other.y - self.y) / self.side
        return float(max(moved, abs(np.log(other.side / self.side)) / 2))

    def towards(self, other: "Box", share: float) -> "Box":
        return Box(
            self.x + share * (other.x - self.x),
            self.y + share * (other.y - self.y),
            self.side + share * (other.side - self.side),
        )


def find_face(picture: np.ndarray, smallest: float = SMALLEST_FACE_PIXELS) -> Box | None:
    """The largest frontal face in an RGB picture: a quick search, then a close look."""
    candidates = _search(picture, smallest, np.inf, thorough=False)
    return next(filter(None, (find_face_near(picture, box) for box in candidates)), None)


def find_face_near(picture: np.ndarray, box: Box) -> Box | None:
    """The face at about this place and size."""
    reach = 1.1 * box.side
    left, top = max(0, int(box.x - reach)), max(0, int(box.y - reach))
    around = picture[top : int(box.y + reach), left : int(box.x + reach)]
    faces = _search(around, 0.75 * box.side, 1.6 * box.side, thorough=True)
    return next((Box(face.x + left, face.y + top, face.side) for face in faces), None)


def _search(picture: np.ndarray, smallest: float, largest: float, thorough: bool) -> list[Box]:
    low, high = int(max(smallest, SMALLEST_FACE_PIXELS)), int(min(largest, *picture.shape[:2]))
    if high <= low:
        return []
    found = _cascade().detect_multi_scale(
        np.ascontiguousarray(picture),
        scale_factor=1.1 if thorough else 1.15,
        step_ratio=1.0 if thorough else 1.6,
        min_size=(low, low),
        max_size=(high, high),
        min_neighbor_number=5 if thorough else 1,
    )
    boxes = [Box(f["c"] + f["width"] / 2, f["r"] + f["height"] / 2, f["width"]) for f in found]
    return sorted(boxes, key=lambda box: -box.side)


@cache
def _cascade() -> Cascade:
    return Cascade(lbp_frontal_face_cascade_filename())
