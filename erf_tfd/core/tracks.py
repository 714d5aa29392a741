"""Which of a file's sound tracks, channels or faces is meant."""

from dataclasses import dataclass, field
from math import ceil

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality


@dataclass(frozen=True)
class Track:
    """A part of one modality that is examined by itself."""

    number: int | None = None
    """The sound track's or the face's, from 1. None if the file has no other."""
    channels: tuple[int, ...] = ()
    """Those that are mixed, from 1. Empty for all of them."""
    boxes: np.ndarray | None = field(default=None, compare=False, repr=False)
    """[frames, 4]: a followed face's left, top, right and bottom, in shares of the picture."""

    def box_within(self, start_seconds: float, end_seconds: float) -> tuple[float, ...] | None:
        """Give the face's box at the middle of the frames of a stretch that have one."""
        if self.boxes is None:
            return None
        boxes = self.boxes[int(start_seconds * FRAME_RATE_HZ) : ceil(end_seconds * FRAME_RATE_HZ)]
        boxes = boxes[~np.isnan(boxes[:, 0])].astype(float).clip(0, 1).round(4)
        return tuple(boxes[len(boxes) // 2].tolist()) if len(boxes) else None

    def name(self, modality: Modality) -> str:
        """Name it for a person, as in "track 2, channel 1". An only track has no name."""
        parts = []
        if self.number:
            parts.append(f"{'track' if modality == 'audio' else 'face'} {self.number}")
        if self.channels:
            plural = "s" * (len(self.channels) > 1)
            parts.append(f"channel{plural} {'+'.join(map(str, self.channels))}")
        return ", ".join(parts)
