"""What the network found in one stream, window by window and then for the whole video."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import find_objects, label, uniform_filter1d

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.segments.proposals import END, SCORE, START, overlap, ranked
from erf_tfd.settings.segments import StitchingSettings


@dataclass(frozen=True)
class Evidence:
    frame_scores: np.ndarray
    """[frames], NaN where the stream has no evidence."""
    proposals: np.ndarray
    strongest_edge: float | None = None
    """The highest probability that a segment starts or ends at any one step, if known."""
    pooled: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The whole track's features in one vector, by which marks are matched to it."""


def stitch(
    parts: Sequence[Evidence], windows: Sequence[range], settings: StitchingSettings
) -> Evidence:
    """Join the parts that the windows answer for. A segment across them comes out once, whole."""
    scores = np.concatenate([part.frame_scores for part in parts])
    proposals = ranked(*(part.proposals for part in parts))
    for start, end in _long_runs(scores, settings):
        before, after = max(0, start - 1), min(end, len(scores) - 1)
        if any(before in window and after in window for window in windows):
            continue
        # No window saw both ends, so the run of forged frames takes the place of its fragments.
        span = np.array([start, end]) / FRAME_RATE_HZ
        lengths = proposals[:, END] - proposals[:, START]
        within = overlap(span, proposals) > settings.fragment_share * lengths
        if within.any():
            whole = np.array([[proposals[within, SCORE].max(), *span]])
            proposals[within, SCORE] *= settings.fragment_decay
            proposals = ranked(whole, proposals)
    edges = [part.strongest_edge for part in parts if part.strongest_edge is not None]
    return Evidence(scores, proposals, max(edges, default=None))


def _long_runs(scores: np.ndarray, settings: StitchingSettings) -> list[tuple[int, int]]:
    forged = np.nan_to_num(scores) > settings.forged_score
    shares = uniform_filter1d(forged.astype(float), settings.pause_frames, mode="nearest")
    runs = []
    for (run,) in find_objects(label(shares > settings.forged_share)[0]):
        frames = run.start + np.flatnonzero(forged[run])
        if len(frames) >= settings.long_seconds * FRAME_RATE_HZ:
            runs.append((int(frames[0]), int(frames[-1]) + 1))
    return runs
