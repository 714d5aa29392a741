"""Sharpen proposals with the edge classifier's scores.

Times count the stream's own steps here. `edges[t]` is the probability of a change between steps
t - 1 and t, so a boundary inside a step is shared by two of them, in proportion to its place.
"""

import numpy as np

from erf_tfd.segments.proposals import SCORE, START
from erf_tfd.settings.segments import RefinementSettings


def between_edges(
    edges: np.ndarray, scores: np.ndarray, steps_per_frame: int, settings: RefinementSettings
) -> np.ndarray:
    """Propose the stretches between strong edges. A good editor leaves little but its two joins."""
    padded = np.pad(edges, 1)
    peaks = np.flatnonzero((edges > padded[:-2]) & (edges >= padded[2:]))
    peaks = peaks[np.argsort(-edges[peaks])[: settings.n_paired_edges]]
    starts, ends = (grid.ravel() for grid in np.meshgrid(peaks, peaks))
    n_frames = (ends - starts) / steps_per_frame
    shortest, longest = settings.paired_frames
    fitting = (n_frames >= shortest) & (n_frames <= longest)
    starts, ends = starts[fitting], ends[fitting]
    signs = _means(scores, starts, ends) * np.sqrt(edges[starts] * edges[ends])
    return np.column_stack([settings.pair_weight * np.sqrt(signs), starts, ends])


def against_flanks(
    proposals: np.ndarray, scores: np.ndarray, steps_per_frame: int, settings: RefinementSettings
) -> np.ndarray:
    """Favour the proposals whose steps score above those on both sides: a fragment's do not."""
    (starts, ends), flank = _nearest(proposals).T, settings.flank_frames * steps_per_frame
    inside = _means(scores, starts, ends) + settings.flank_smoothing
    flanks = _means(scores, starts - flank, starts), _means(scores, ends, ends + flank)
    factors = np.sqrt(inside / (inside + np.maximum(*flanks) + settings.flank_smoothing))
    return np.column_stack([proposals[:, SCORE] * factors, proposals[:, START:]])


def _means(scores: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    totals = np.pad(np.nan_to_num(scores).cumsum(dtype=float), (1, 0))
    starts, ends = (steps.clip(0, len(scores)) for steps in (starts, ends))
    return (totals[ends] - totals[starts]) / np.maximum(ends - starts, 1)


def snap_to_edges(
    proposals: np.ndarray, edges: np.ndarray, settings: RefinementSettings
) -> np.ndarray:
    """Copies of the proposals, each end moved to the centre of the strongest edge near it."""
    reach, margin = settings.reach_steps, settings.reach_steps + 2
    padded = np.pad(edges, margin)
    nearby = _nearest(proposals)[..., None] + margin + np.arange(-reach, reach + 1)
    peaks = np.take_along_axis(nearby, padded[nearby].argmax(axis=-1)[..., None], axis=-1)
    around = peaks + np.arange(-1, 2)
    weights, inertia = padded[around], settings.inertia
    pull = (weights * (around - margin)).sum(axis=-1) + inertia * proposals[:, START:]
    return np.column_stack([proposals[:, SCORE], pull / (weights.sum(axis=-1) + inertia)])


def rescore(
    proposals: np.ndarray,
    edges: np.ndarray,
    seen: np.ndarray,
    on_grid: bool,
    settings: RefinementSettings,
) -> np.ndarray:
    """Favour the proposals that begin and end at an edge."""
    strengths = np.pad(edges, (0, 1))
    if not on_grid:
        strengths = np.minimum(np.convolve(strengths, np.ones(3))[1:-1], 1)
    strengths[~seen] = settings.unseen_edge
    starts, ends = _nearest(proposals).T
    # One that lies wholly where no edge can be seen has no support.
    support = np.sqrt(strengths[starts] * strengths[ends]) * (_means(seen, starts, ends + 1) > 0)
    scores = proposals[:, SCORE] ** (1 - settings.edge_share) * support**settings.edge_share
    return np.column_stack([scores, proposals[:, START:]])


def visible(present: np.ndarray, margin: int) -> np.ndarray:
    """[steps + 1]: the boundaries that have `margin` steps of evidence on either side."""
    return np.convolve(np.pad(present, margin), np.ones(2 * margin), "valid") == 2 * margin


def _nearest(proposals: np.ndarray) -> np.ndarray:
    return proposals[:, START:].round().astype(int)
