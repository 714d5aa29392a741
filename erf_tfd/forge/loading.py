"""Decode a recording's sound, and keep the latest in memory."""

from functools import lru_cache

import numpy as np

from erf_tfd.media.blocks import join
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source


@lru_cache(maxsize=4096)
def load_sound(source: Source) -> np.ndarray:
    """Return its samples from time zero, a whole number of frames long."""
    return join(Sound(source)).values.ravel()
