"""Which of a file's sound tracks, channels or faces is meant."""

from dataclasses import dataclass, field

import numpy as np

from erf_tfd.core.clock import Modality


@dataclass(frozen=True)
class Track:
    """A part of one modality that is examined by itself."""

    number: int | None = None
    """The sound track's or the face's, from 1. None if the file has no other."""
    channels: tuple[int, ...] = ()
    """Those that are mixed, from 1. Empty for all of them."""
    boxes: np.ndarray | None = field(default=None, compare=False, repr=False)
    """[frames, 4]: a followed face's left, top, right and bottom, in shares of the picture."""

    def name(self, modality: Modality) -> str:
        """Name it for a person, as in "track 2, channel 1". An only track has no name."""
        parts = []
        if self.number:
            parts.append(f"{'track' if modality == 'audio' else 'face'} {self.number}")
        if self.channels:
            plural = "s" * (len(self.channels) > 1)
            parts.append(f"channel{plural} {'+'.join(map(str, self.channels))}")
        return ", ".join(parts)
