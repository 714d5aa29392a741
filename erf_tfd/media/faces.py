"""Find faces with a Haar cascade that OpenCV bundles."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image

from erf_tfd.errors import installation_errors

SMALLEST_FACE_PIXELS = 28
"""Near the cascade's own window of 20 pixels, leaves and wire pass for faces."""
SCALE_STEP = 1.1
N_AGREEING = 4
"""A face is found at more than this many places and sizes. With fewer, so are other things."""

_searching = Lock()
"""A cascade holds the picture that it is searching."""


@dataclass(frozen=True)
class Box:
    """A square, by its centre and side in pixels. A face's runs from the brows to the chin."""

    x: float
    y: float
    side: float
    n_agreeing: int = 0
    """At how many places and sizes the detector found it."""

    @classmethod
    def from_shares(cls, edges: Sequence[float], width: float, height: float) -> "Box":
        left, top, right, bottom = edges
        return cls((left + right) / 2 * width, (top + bottom) / 2 * height, (right - left) * width)

    def as_shares(self, width: float, height: float) -> tuple[float, ...]:
        """Give its left, top, right and bottom, in shares of a picture."""
        x, y, half = self.x, self.y, self.side / 2
        return (x - half) / width, (y - half) / height, (x + half) / width, (y + half) / height

    def scaled(self, factor: float) -> "Box":
        return replace(self, x=self.x * factor, y=self.y * factor, side=self.side * factor)

    def moved(self, across: float, down: float) -> "Box":
        return replace(self, x=self.x + across, y=self.y + down)

    def overlaps(self, other: "Box") -> bool:
        """Tell whether the centre of either lies within the other."""
        return max(abs(self.x - other.x), abs(self.y - other.y)) < max(self.side, other.side) / 2

    def distance(self, other: "Box") -> float:
        """How far the other box has moved or grown, in sides of this one."""
        moved = np.hypot(other.x - self.x, other.y - self.y) / self.side
        return float(max(moved, abs(np.log(other.side / self.side))))

    def towards(self, other: "Box", share: float) -> "Box":
        return Box(
            self.x + share * (other.x - self.x),
            self.y + share * (other.y - self.y),
            self.side + share * (other.side - self.side),
        )


def find_face(picture: np.ndarray, smallest: float = SMALLEST_FACE_PIXELS) -> Box | None:
    """The largest frontal face in an RGB picture."""
    return next(iter(find_faces(picture, smallest)), None)


def find_faces(picture: np.ndarray, smallest: float = SMALLEST_FACE_PIXELS) -> list[Box]:
    """Every frontal face in an RGB picture, largest first."""
    return _search(picture, smallest, max(picture.shape))


def find_faces_quickly(picture: np.ndarray) -> list[Box]:
    """Search at a third of the sizes, and then in full only around what that finds."""
    hints = _search(picture, SMALLEST_FACE_PIXELS, max(picture.shape), SCALE_STEP**3, 1)
    return [face for hint in hints if (face := find_face_near(picture, hint))]


def find_face_near(picture: np.ndarray, box: Box) -> Box | None:
    """The face at about this place and size."""
    reach = 1.3 * box.side
    left, top = max(0, int(box.x - reach)), max(0, int(box.y - reach))
    around = picture[top : int(box.y + reach), left : int(box.x + reach)]
    faces = _search(around, 0.65 * box.side, 1.8 * box.side)
    return faces[0].moved(left, top) if faces else None


def _search(
    picture: np.ndarray,
    smallest: float,
    largest: float,
    step: float = SCALE_STEP,
    n_agreeing: int = N_AGREEING,
) -> list[Box]:
    low, high = int(max(smallest, SMALLEST_FACE_PIXELS)), int(min(largest, *picture.shape[:2]))
    if high <= low:
        return []
    grey = np.asarray(Image.fromarray(picture).convert("L"))
    with _searching:
        found, counts = _cascade().detectMultiScale2(
            grey, step, n_agreeing, minSize=(low, low), maxSize=(high, high)
        )
    # Its threads give them in any order.
    pairs = zip(found, counts, strict=True)
    squares = sorted((float(side), float(x), float(y), int(n)) for (x, y, side, _), n in pairs)
    return [Box(x + side / 2, y + side / 2, side, n) for side, x, y, n in reversed(squares)]


@cache
def _cascade() -> Any:
    remedy = 'uninstall every OpenCV package, then pip install "opencv-python-headless<5"'
    with installation_errors("OpenCV's face cascade", remedy):
        environment = os.environ.copy()
        try:
            import cv2.data
        finally:  # OpenCV changes its library path, which every later child process would inherit.
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
        path = Path(cv2.data.haarcascades, "haarcascade_frontalface_alt.xml")
        # Given the path, it would take a missing file for a cascade that is empty.
        flags = cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY
        stored, cascade = cv2.FileStorage(path.read_text("utf-8"), flags), cv2.CascadeClassifier()
        if not cascade.read(stored.getFirstTopLevelNode()):
            raise ValueError(f"{path} is damaged")
    return cascade
