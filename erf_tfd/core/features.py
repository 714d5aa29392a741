"""What an encoder makes of one stream: the record that the cache stores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from erf_tfd.core.clock import Modality
from erf_tfd.core.tracks import Track


@dataclass(frozen=True)
class Features:
    values: np.ndarray
    """[steps, width] in half precision, fresh or cached. Step i covers [i, i + 1) / rate."""
    present: np.ndarray
    """[frames]: where there is evidence. An absent stream has no frames."""
    end_seconds: float
    damaged: bool = False
    track: Track = field(default_factory=Track)
    others: tuple["Features", ...] = ()
    """The further sound tracks, channels or faces. Only fine-tuning learns from them."""
    notes: tuple[str, ...] = ()
    """What could not be examined."""

    @property
    def tracks(self) -> tuple["Features", ...]:
        return self, *self.others

    def is_judged(self, track: Track) -> bool:
        """Tell whether a track counts. A mix does not, where its channels are examined apart."""
        split = {other.track.number for other in self.others if other.track.channels}
        return bool(track.channels) or track.number not in split

    def with_values(self, compute: Callable[["Features"], np.ndarray]) -> "Features":
        """Replace the values of every track."""
        others = tuple(other.with_values(compute) for other in self.others)
        return replace(self, values=compute(self), others=others)


VideoFeatures = dict[Modality, Features]


def count_frames(video: VideoFeatures) -> int:
    return max(len(own.present) for features in video.values() for own in features.tracks)
