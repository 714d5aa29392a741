"""Soft-NMS with the paper's alpha, t1 and t2."""

import numpy as np

from erf_tfd.segments.proposals import END, SCORE, START
from erf_tfd.settings.segments import SoftNmsSettings


def soft_nms(proposals: np.ndarray, settings: SoftNmsSettings, n_kept: int) -> np.ndarray:
    """Take the best proposal, lower the scores of those that overlap it much, and repeat."""
    scores = proposals[:, SCORE].astype(float)
    lengths = np.minimum(
        proposals[:, END] - proposals[:, START], settings.length_cap_seconds or np.inf
    )
    thresholds = (settings.t1 + (settings.t2 - settings.t1) * lengths).clip(0)
    starts, ends = proposals[:, START].copy(), proposals[:, END].copy()
    kept = np.empty((min(n_kept, len(proposals)), 3))
    for row in kept:
        best = scores.argmax()
        row[:] = scores[best], (start := starts[best]), (end := ends[best])
        scores[best] = -1
        # This is the IoU wherever that is above zero, in half as many calls as `iou` takes.
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        overlaps = shared / (np.maximum(ends, max(end, start + 1e-12)) - np.minimum(starts, start))
        near = (overlaps > thresholds[best]).nonzero()[0]
        scores[near] *= np.exp(overlaps[near] ** 2 / -settings.alpha)
    return kept
