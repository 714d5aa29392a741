"""Find faces with the Haar cascades that OpenCV bundles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from PIL import Image

from erf_tfd.errors import installation_errors
from erf_tfd.media.opencv import OPENCV, import_opencv

FRONTAL, SECOND_FRONTAL, PROFILE = "frontalface_alt", "frontalface_alt2", "profileface"
SMALLEST_FACE_PIXELS = 28
"""Near the cascade's own window of 20 pixels, leaves and wire pass for faces."""
SCALE_STEP = 1.1
N_AGREEING = 4
"""A face is found at more than this many places and sizes. With fewer, so are other things."""
NEAR_SIDES, NEAR_SIZES = 1.3, (0.65, 1.8)
"""How far from its box, and at what sizes, a followed face is looked for."""
CLOSE_UP_SHARE, CLOSE_UP_MARGIN = 1 / 3, 1 / 4
"""A close-up's least size, and how far it may reach out, in the picture's short sides."""
COARSE_FACE_PIXELS = 30
N_AGREEING_LENIENTLY = 7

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
    reach = NEAR_SIDES * box.side
    left, top = max(0, int(box.x - reach)), max(0, int(box.y - reach))
    around = picture[top : int(box.y + reach), left : int(box.x + reach)]
    faces = _search(around, NEAR_SIZES[0] * box.side, NEAR_SIZES[1] * box.side)
    return faces[0].moved(left, top) if faces else None


def find_close_up(picture: np.ndarray) -> Box | None:
    """The likeliest large face, which may be turned aside or reach past the picture's edges."""
    height, width = picture.shape[:2]
    short = min(height, width)
    margin = CLOSE_UP_MARGIN * short
    area = -margin, -margin, width + margin, height + margin
    return _search_leniently(picture, area, CLOSE_UP_SHARE * short, short + 2 * margin)


def find_turned_face_near(picture: np.ndarray, box: Box) -> Box | None:
    """The face at about this place and size, also if it is turned aside or partly out of view."""
    reach = NEAR_SIDES * box.side
    area = box.x - reach, box.y - reach, box.x + reach, box.y + reach
    return _search_leniently(picture, area, *(share * box.side for share in NEAR_SIZES))


def _search_leniently(
    picture: np.ndarray, area: Sequence[float], smallest: float, largest: float
) -> Box | None:
    """Add up what the frontal and the profile cascade find in a coarse copy of an area.

    The area is a left, top, right and bottom. Beyond the picture, its edge is repeated.
    """
    scale = COARSE_FACE_PIXELS / max(smallest, SMALLEST_FACE_PIXELS)
    grey = Image.fromarray(picture).convert("L")
    small = grey.resize([max(1, round(side * scale)) for side in grey.size], Image.Resampling.BOX)
    left, top, right, bottom = (round(edge * scale) for edge in area)
    coarse = np.asarray(small).take(range(top, bottom), axis=0, mode="clip")
    coarse = coarse.take(range(left, right), axis=1, mode="clip")
    sizes = COARSE_FACE_PIXELS, round(largest * scale), SCALE_STEP, 1
    mirrored = _detect(PROFILE, coarse[:, ::-1], *sizes)
    hints = [replace(hint, x=right - left - hint.x) for hint in mirrored]
    hints += _detect(PROFILE, coarse, *sizes) + _detect(SECOND_FRONTAL, coarse, *sizes)
    best = max(hints, key=lambda hint: hint.n_agreeing, default=None)
    if not best or sum(h.n_agreeing for h in hints if h.overlaps(best)) <= N_AGREEING_LENIENTLY:
        return None
    return replace(best, n_agreeing=0).moved(left, top).scaled(1 / scale)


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
    return _detect(FRONTAL, grey, low, high, step, n_agreeing)


def _detect(
    cascade: str, grey: np.ndarray, smallest: int, largest: int, step: float, n_agreeing: int
) -> list[Box]:
    """Run a cascade, and list its faces, largest first."""
    with _searching:
        found, counts = _cascade(cascade).detectMultiScale2(
            grey, step, n_agreeing, minSize=(smallest,) * 2, maxSize=(largest,) * 2
        )
    # Its threads give them in any order.
    pairs = zip(found, counts, strict=True)
    squares = sorted((float(side), float(x), float(y), int(n)) for (x, y, side, _), n in pairs)
    return [Box(x + side / 2, y + side / 2, side, n) for side, x, y, n in reversed(squares)]


@cache
def _cascade(name: str) -> Any:
    cv2 = import_opencv()
    with installation_errors(*OPENCV):
        path = Path(cv2.data.haarcascades, f"haarcascade_{name}.xml")
        # Given the path, it would take a missing file for a cascade that is empty.
        flags = cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY
        stored, cascade = cv2.FileStorage(path.read_text("utf-8"), flags), cv2.CascadeClassifier()
        if not cascade.read(stored.getFirstTopLevelNode()):
            raise ValueError(f"{path} is damaged")
    return cascade
