"""What the network found in one stream, window by window and then for the whole video."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import find_objects, label, uniform_filter1d

from erf_tfd.clock import FRAME_RATE_HZ
from erf_tfd.segments.proposals import END, SCORE, START, overlap, ranked

LONG_SECONDS = 3.0
"""Only a longer run of forged frames is read as one segment."""
FRAGMENT_DECAY = 0.2
PAUSE_FRAMES = FRAME_RATE_HZ + 1
"""The frame scores are smoothed over this, so that a pause does not split a long segment."""


@dataclass(frozen=True)
class Evidence:
    frame_scores: np.ndarray
    """[frames], NaN where the stream has no evidence."""
    proposals: np.ndarray
    strongest_edge: float | None = None
    """The highest probability that a segment starts or ends at any one step, if known."""


def stitch(parts: Sequence[Evidence], windows: Sequence[range]) -> Evidence:
    """Join the parts that the windows answer for. A segment across them comes out once, whole."""
    scores = np.concatenate([part.frame_scores for part in parts])
    proposals = ranked(*(part.proposals for part in parts))
    for start, end in _long_runs(scores):
        before, after = max(0, start - 1), min(end, len(scores) - 1)
        if any(before in window and after in window for window in windows):
            continue
        # No window saw both ends, so the run of forged frames takes the place of its fragments.
        span = np.array([start, end]) / FRAME_RATE_HZ
        within = overlap(span, proposals) > 0.5 * (proposals[:, END] - proposals[:, START])
        if within.any():
            whole = np.array([[proposals[within, SCORE].max(), *span]])
            proposals[within, SCORE] *= FRAGMENT_DECAY
            proposals = ranked(whole, proposals)
    edges = [part.strongest_edge for part in parts if part.strongest_edge is not None]
    return Evidence(scores, proposals, max(edges, default=None))


def _long_runs(scores: np.ndarray) -> list[tuple[int, int]]:
    forged = np.nan_to_num(scores) > 0.5
    mostly = uniform_filter1d(forged.astype(float), PAUSE_FRAMES, mode="nearest") > 0.3
    runs = []
    for (run,) in find_objects(label(mostly)[0]):
        frames = run.start + np.flatnonzero(forged[run])
        if len(frames) >= LONG_SECONDS * FRAME_RATE_HZ:
            runs.append((int(frames[0]), int(frames[-1]) + 1))
    return runs
