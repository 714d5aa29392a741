"""What the network found in one stream, window by window and then for the whole video."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import find_objects, label, uniform_filter1d

from erf_tfd.clock import FRAME_RATE_HZ
from erf_tfd.segments.proposals import END, SCORE, START, overlap, ranked

LONG_SECONDS = 3.0
"""Longer segments are also read off the frame scores, which no window's edge interrupts."""
PAUSE_FRAMES = FRAME_RATE_HZ + 1
"""The frame scores are smoothed over this, so that a pause does not split a long segment."""


@dataclass(frozen=True)
class Evidence:
    frame_scores: np.ndarray
    """[frames], NaN where the stream has no evidence."""
    proposals: np.ndarray
    strongest_edge: float = 0.0
    """The highest probability that a segment starts or ends at any one step."""


def stitch(windows: Sequence[Evidence]) -> Evidence:
    """Join the parts that each window answers for. A segment across them comes out once, whole."""
    scores = np.concatenate([window.frame_scores for window in windows])
    proposals = ranked(*(window.proposals for window in windows))
    strongest_edge = max(window.strongest_edge for window in windows)
    if len(windows) == 1:
        return Evidence(scores, proposals, strongest_edge)
    for start, end in _long_runs(scores):
        span = np.array([start, end]) / FRAME_RATE_HZ
        lengths = proposals[:, END] - proposals[:, START]
        within = overlap(span, proposals) > 0.5 * lengths
        if not within.any():
            continue
        # The run takes the place of its fragments, unless one window saw all of it.
        best = proposals[within][0]
        if best[END] - best[START] < 0.9 * (span[1] - span[0]):
            whole = np.array([[max(best[SCORE], np.nanmean(scores[start:end])), *span]])
            proposals[within, SCORE] *= 0.2
            proposals = ranked(whole, proposals)
    return Evidence(scores, proposals, strongest_edge)


def _long_runs(scores: np.ndarray) -> list[tuple[int, int]]:
    forged = np.nan_to_num(scores) > 0.5
    mostly = uniform_filter1d(forged.astype(float), PAUSE_FRAMES, mode="nearest") > 0.3
    runs = []
    for (run,) in find_objects(label(mostly)[0]):
        frames = run.start + np.flatnonzero(forged[run])
        if len(frames) >= LONG_SECONDS * FRAME_RATE_HZ:
            runs.append((int(frames[0]), int(frames[-1]) + 1))
    return runs
