"""Sharpen proposals with the edge classifier's scores.

Times count the stream's own steps here. `edges[t]` is the probability of a change between steps
t - 1 and t, so a boundary inside a step is shared by two of them, in proportion to its place.
"""

import numpy as np

from erf_tfd.segments.proposals import SCORE, START

EDGE_SHARE = 0.3
"""The edges' weight in a proposal's score, which is a geometric mean."""
UNSEEN_EDGE = 0.2
"""Stands in where the evidence itself begins or ends, and so no edge can be seen."""
REACH_STEPS = 2


def snap_to_edges(proposals: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Copies of the proposals, each end moved to the centre of the strongest edge near it."""
    margin = REACH_STEPS + 2
    padded = np.pad(edges, margin)
    nearby = _nearest(proposals)[..., None] + margin + np.arange(-REACH_STEPS, REACH_STEPS + 1)
    peaks = np.take_along_axis(nearby, padded[nearby].argmax(axis=-1)[..., None], axis=-1)
    around = peaks + np.arange(-1, 2)
    # A faint edge leaves an end nearly where it was.
    weights, inertia = padded[around], 0.02
    pull = (weights * (around - margin)).sum(axis=-1) + inertia * proposals[:, START:]
    return np.column_stack([proposals[:, SCORE], pull / (weights.sum(axis=-1) + inertia)])


def rescore(
    proposals: np.ndarray, edges: np.ndarray, present: np.ndarray, on_grid: bool
) -> np.ndarray:
    """Favour the proposals that begin and end at an edge."""
    strengths = np.pad(edges, (0, 1))
    if not on_grid:
        strengths = np.minimum(np.convolve(strengths, np.ones(3))[1:-1], 1)
    strengths[~visible(present)] = UNSEEN_EDGE
    support = np.sqrt(strengths[_nearest(proposals)].prod(axis=1))
    scores = proposals[:, SCORE] ** (1 - EDGE_SHARE) * support**EDGE_SHARE
    return np.column_stack([scores, proposals[:, START:]])


def visible(present: np.ndarray) -> np.ndarray:
    """[steps + 1]: the boundaries that have two steps of evidence on either side."""
    return np.convolve(present, np.ones(4))[1:-1] == 4


def _nearest(proposals: np.ndarray) -> np.ndarray:
    return proposals[:, START:].round().astype(int)
