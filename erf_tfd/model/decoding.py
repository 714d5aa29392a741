"""Read one window's frame scores and proposals off the network's outputs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from erf_tfd.clock import FRAME_RATE_HZ
from erf_tfd.model.batching import Excerpt
from erf_tfd.model.head import Points
from erf_tfd.model.network import Classified, Localized
from erf_tfd.model.steps import Steps
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.edges import rescore, snap_to_edges, visible
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import END, SCORE, START, deduplicated, iou, ranked
from erf_tfd.settings import NetworkSettings, SegmentSettings

N_CANDIDATES = 150
"""From each source, in each window."""
VOTING_IOU = 0.8


@dataclass(frozen=True, eq=False)
class Window(Excerpt):
    owned: range
    """The frames that this window answers for. The rest are context."""


def plan_windows(n_frames: int, settings: NetworkSettings) -> list[tuple[range, range]]:
    """Evenly spread windows of full length, each with the frames that it answers for."""
    size = min(n_frames, settings.window_frames)
    stride = settings.window_frames - 2 * settings.context_frames
    starts = np.linspace(0, n_frames - size, 1 - (size - n_frames) // stride).round().astype(int)
    borders = [0, *((starts[:-1] + size + starts[1:]) // 2), n_frames]
    return [
        (range(start, start + size), range(first, after))
        for start, first, after in zip(starts, borders, borders[1:], strict=False)
    ]


def decode(
    window: Window,
    row: int,
    classified: Classified,
    localized: Localized,
    settings: SegmentSettings,
) -> Findings:
    """`row` is the window's place in its batch."""
    offset, n_frames = window.frames.start, len(window.frames)
    owned = slice(window.owned.start - offset, window.owned.stop - offset)
    evidence = {}
    for modality in window.modalities():
        scores = _probabilities(classified.frame_logits[modality], row)
        rate = classified.logits[modality].length // len(scores)
        present = ~np.isnan(scores[:n_frames]).repeat(rate)
        edges = None
        if edge_logits := classified.edge_logits.get(modality):
            edges = _probabilities(edge_logits, row)[: len(present)]
            edges = np.where(visible(present)[:-1], edges, 0)

        sources = settings.sources[modality]
        found = ranked(
            *([_from_head(localized.points[modality], row)] if "head" in sources else []),
            *([_from_map(localized.maps[modality], row, rate)] if "boundary" in sources else []),
        )
        found = _refine(found, edges, present, on_grid=modality == "visual") / [1, rate, rate]
        # Neighbours place a border segment a little differently, so each reaches a frame over.
        centres = found[:, START:].mean(axis=1)
        found = found[(centres >= owned.start - 1) & (centres <= owned.stop + 1)]
        seconds = (found[:, START:] + offset) / FRAME_RATE_HZ
        found[:, START:] = seconds.clip(max=window.video[modality].end_seconds)
        evidence[modality] = Evidence(
            scores[owned],
            deduplicated(found[found[:, END] > found[:, START]]),
            None if edges is None else float(edges.reshape(-1, rate)[owned].max()),
        )
    return Findings(evidence, classified.anomaly[row, owned].cpu().numpy())


def _probabilities(logits: Steps, row: int) -> np.ndarray:
    return (
        torch.where(logits.mask[row], logits.values[row, :, 0].sigmoid(), torch.nan).cpu().numpy()
    )


def _from_head(points: Points, row: int) -> np.ndarray:
    """In steps. Each proposal's ends are the vote of those that nearly coincide with it."""
    rows = torch.cat([points.logits[row, :, None].sigmoid(), points.segments[row]], dim=1)
    found = ranked(rows[points.mask[row]].cpu().numpy())[:N_CANDIDATES]
    overlaps = iou(found[:, None], found)
    votes = np.where(overlaps > VOTING_IOU, overlaps * found[:, SCORE] ** 2, 0)
    votes += 1e-30 * np.eye(len(found))
    found[:, START:] = votes @ found[:, START:] / votes.sum(axis=1, keepdims=True)
    return found


def _from_map(maps: Tensor, row: int, rate: int) -> np.ndarray:
    scores = maps[row].mean(dim=0).cpu().numpy()
    durations, starts = np.nonzero(scores)
    cells = np.column_stack([scores[durations, starts], starts, starts + durations + 1])
    return ranked(cells)[:N_CANDIDATES] * [1, rate, rate]


def _refine(
    found: np.ndarray, edges: np.ndarray | None, present: np.ndarray, on_grid: bool
) -> np.ndarray:
    """A picture changes only between frames, so its ends lie on the grid. Sound's lie anywhere."""
    steps = np.flatnonzero(present)
    found[:, START:] = found[:, START:].clip(steps[0], steps[-1] + 1)
    if edges is not None:
        found = snap_to_edges(found, edges)
    if on_grid:
        found[:, START:] = found[:, START:].round()
    return found if edges is None else rescore(found, edges, present, on_grid)
