"""Tell channels that carry different sounds, as a call's two parties, from a stereo image."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ

N_PEAK_FRAMES = 5
"""A channel's peak is the level that it reaches in so many frames, which a click does not."""
SILENT_DB = -60.0
FAINT_DB = 30.0
"""A channel whose peak is so far under the loudest one's holds only hiss or crosstalk."""
ACTIVE_DB = 20.0
"""A channel is active within this of its own peak."""
APART_DB = 15.0
"""Microphones in one room, and a mix of music, keep their channels' levels closer than this."""
LEAST_APART_FRAMES = 5
LEAST_APART_SHARE = 0.05
"""Of the frames in which a channel is active."""


class ChannelMeter:
    """Takes a track's samples in turn, and then groups its channels by how their levels move."""

    def __init__(self) -> None:
        self._powers: dict[int, list[np.ndarray]] = defaultdict(list)

    def add(self, samples: np.ndarray, rate_hz: int, ignored: Sequence[int] = ()) -> None:
        """Measure [samples, channels]. The `ignored` columns count as silent."""
        size, n_channels = max(1, rate_hz // FRAME_RATE_HZ), samples.shape[1]
        if n_channels > 1:
            frames = samples[: len(samples) // size * size].T.reshape(n_channels, -1, size)
            powers = np.nan_to_num(np.einsum("cfs,cfs->cf", frames, frames) / size, posinf=0)
            powers[[*ignored]] = 0
            self._powers[n_channels].append(powers)

    def groups(self) -> list[tuple[int, ...]]:
        """List the sets of channels, from 1, to examine apart. Empty if one mix serves."""
        layouts = (np.concatenate(powers, axis=1) for powers in self._powers.values())
        powers = max(layouts, key=lambda own: own.shape[1], default=np.empty((0, 0)))
        if powers.shape[1] < N_PEAK_FRAMES:
            return []
        levels = 10 * np.log10(powers + 1e-12)
        peaks = np.sort(levels, axis=1)[:, -N_PEAK_FRAMES]
        levels -= peaks[:, None]
        groups: list[list[int]] = []
        for channel in np.argsort(-peaks, kind="stable").tolist():
            is_faint = peaks[channel] < max(SILENT_DB, peaks.max() - FAINT_DB)
            alike = (g for g in groups if is_faint or not _differ(levels[g[0]], levels[channel]))
            if group := next(alike, None):
                group.append(channel)
            else:
                groups.append([channel])
        numbered = sorted(tuple(sorted(channel + 1 for channel in group)) for group in groups)
        return numbered if len(numbered) > 1 else []


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether either channel is often active while the other is not."""
    for own, other in ((first, second), (second, first)):
        active = own > -ACTIVE_DB
        n_apart = (active & (own - other > APART_DB)).sum()
        if n_apart >= max(LEAST_APART_FRAMES, LEAST_APART_SHARE * active.sum()):
            return True
    return False
