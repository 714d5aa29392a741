"""Scored time spans, as arrays with a row of (score, start, end) each, in seconds."""

import numpy as np

SCORE, START, END = range(3)
NONE = np.empty((0, 3))


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute the IoU of spans whose last two columns are start and end. It broadcasts."""
    shared = overlap(a, b)
    union = a[..., -1] - a[..., -2] + b[..., -1] - b[..., -2] - shared
    return shared / np.maximum(union, 1e-12)


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a[..., -1], b[..., -1]) - np.maximum(a[..., -2], b[..., -2]), 0)


def ranked(*lists: np.ndarray) -> np.ndarray:
    """Join lists, best first. Sound and picture may be forged at once, so overlaps stay."""
    joined = np.concatenate([NONE, *lists])
    return joined[np.argsort(-joined[:, SCORE], kind="stable")]


def deduplicated(proposals: np.ndarray) -> np.ndarray:
    """Keep the best of any proposals with the same ends."""
    proposals = ranked(proposals)
    _, firsts = np.unique(proposals[:, START:], axis=0, return_index=True)
    return proposals[np.sort(firsts)]


def disjoint(proposals: np.ndarray, touching_seconds: float) -> np.ndarray:
    """The best proposals that neither overlap nor touch, best first.

    An edge has forged frames on one side only, so of two proposals that share one, one is wrong.
    """
    kept, waiting, margins = [], ranked(proposals), [-touching_seconds, touching_seconds]
    while len(waiting):
        kept.append(waiting[:1])
        waiting = waiting[1:][overlap(waiting[0, START:] + margins, waiting[1:]) == 0]
    return ranked(*kept)
