"""Soft-NMS with the paper's alpha, t1 and t2."""

import numpy as np

from erf_tfd.segments.proposals import END, SCORE, START, iou
from erf_tfd.settings.segments import SoftNmsSettings


def soft_nms(proposals: np.ndarray, settings: SoftNmsSettings, n_kept: int) -> np.ndarray:
    """Take the best proposal, lower the scores of those that overlap it much, and repeat."""
    scores = proposals[:, SCORE].astype(float)
    lengths = np.minimum(
        proposals[:, END] - proposals[:, START], settings.length_cap_seconds or np.inf
    )
    thresholds = settings.t1 + (settings.t2 - settings.t1) * lengths
    kept = np.empty((min(n_kept, len(proposals)), 3))
    for row in kept:
        best = scores.argmax()
        row[:] = scores[best], *proposals[best, START:]
        scores[best] = -1
        overlaps = iou(row, proposals)
        scores *= np.exp(-(overlaps**2) / settings.alpha * (overlaps > thresholds[best]))
    return kept
