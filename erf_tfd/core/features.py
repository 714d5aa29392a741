"""What an encoder makes of one stream: the record that the cache stores."""

from dataclasses import dataclass

import numpy as np

from erf_tfd.core.clock import Modality


@dataclass(frozen=True)
class Features:
    values: np.ndarray
    """[steps, width] in half precision, fresh or cached. Step i covers [i, i + 1) / rate."""
    present: np.ndarray
    """[frames]: where there is evidence. An absent stream has no frames."""
    end_seconds: float
    damaged: bool = False


VideoFeatures = dict[Modality, Features]


def count_frames(video: VideoFeatures) -> int:
    return max(len(features.present) for features in video.values())
