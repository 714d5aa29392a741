"""Read one window's frame scores and proposals off the network's outputs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality
from erf_tfd.model.batching import Excerpt
from erf_tfd.model.head import Points
from erf_tfd.model.network import Classified, Localized
from erf_tfd.model.steps import Steps
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.edges import against_flanks, between_edges, rescore, snap_to_edges, visible
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import END, SCORE, START, deduplicated, iou, ranked
from erf_tfd.settings.schema import NetworkSettings
from erf_tfd.settings.segments import DecodingSettings, RefinementSettings, SegmentSettings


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


@dataclass(frozen=True)
class Outputs:
    """One batch's probabilities, on the host. A masked step's is NaN."""

    frames: dict[Modality, np.ndarray]
    edges: dict[Modality, np.ndarray]
    points: dict[Modality, np.ndarray]
    """[batch, points, 3], as proposals that count steps."""
    maps: dict[Modality, np.ndarray]
    anomaly: np.ndarray
    steps_per_frame: dict[Modality, int]


def fetch_outputs(classified: Classified, localized: Localized) -> Outputs:
    """Copy a whole batch's outputs to the host at once, because every copy waits for the GPU."""
    frames = classified.frame_logits
    return Outputs(
        {m: _probabilities(logits)[..., 0].cpu().numpy() for m, logits in frames.items()},
        {m: _probabilities(x)[..., 0].cpu().numpy() for m, x in classified.edge_logits.items()},
        {m: _as_proposals(points).cpu().numpy() for m, points in localized.points.items()},
        {m: maps.mean(dim=1).cpu().numpy() for m, maps in localized.maps.items()},
        classified.anomaly.cpu().numpy(),
        {m: logits.length // frames[m].length for m, logits in classified.logits.items()},
    )


def _probabilities(logits: Steps) -> Tensor:
    return torch.where(logits.mask[..., None], logits.values.sigmoid(), torch.nan)


def _as_proposals(points: Points) -> Tensor:
    scores = _probabilities(Steps(points.logits[..., None], points.mask))
    return torch.cat([scores, points.segments], dim=-1)


def decode(window: Window, row: int, outputs: Outputs, settings: SegmentSettings) -> Findings:
    """Read a window's scores and proposals off its `row` of a batch's outputs."""
    offset, n_frames = window.frames.start, len(window.frames)
    owned = slice(window.owned.start - offset, window.owned.stop - offset)
    evidence, decoding = {}, settings.decoding
    for modality in window.modalities():
        scores, rate = outputs.frames[modality][row], outputs.steps_per_frame[modality]
        by_step = scores[:n_frames].repeat(rate)
        seen, edges = visible(~np.isnan(by_step), decoding.margin_frames[modality] * rate), None
        if outputs.edges:
            edges = np.where(seen[:-1], outputs.edges[modality][row, : len(by_step)], 0)

        sources = settings.sources[modality]
        found = ranked(
            *([_from_head(outputs.points[modality][row], decoding)] if "head" in sources else []),
            *(
                [_from_map(outputs.maps[modality][row], rate, decoding)]
                if "boundary" in sources
                else []
            ),
        )
        on_grid = modality == "visual"
        found = _refine(found, edges, seen, by_step, rate, on_grid, settings.refinement)
        found[:, START:] /= rate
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
    return Findings(evidence, outputs.anomaly[row, owned])


def _from_head(points: np.ndarray, settings: DecodingSettings) -> np.ndarray:
    """Read the head's proposals, in steps. Those that nearly coincide vote on their ends."""
    found = ranked(points[~np.isnan(points[:, SCORE])])[: settings.n_candidates]
    overlaps = iou(found[:, None], found)
    weights = found[:, SCORE] ** settings.voting_power
    votes = np.where(overlaps > settings.voting_iou, overlaps * weights, 0)
    votes += 1e-30 * np.eye(len(found))
    found[:, START:] = votes @ found[:, START:] / votes.sum(axis=1, keepdims=True)
    return found


def _from_map(scores: np.ndarray, rate: int, settings: DecodingSettings) -> np.ndarray:
    least = np.sort(scores, axis=None)[-settings.n_candidates :][0]
    durations, starts = np.nonzero((scores >= least) & (scores > 0))
    cells = np.column_stack([scores[durations, starts], starts, starts + durations + 1])
    return ranked(cells)[: settings.n_candidates] * [1, rate, rate]


def _refine(
    found: np.ndarray,
    edges: np.ndarray | None,
    seen: np.ndarray,
    scores: np.ndarray,
    rate: int,
    on_grid: bool,
    settings: RefinementSettings,
) -> np.ndarray:
    """Refine proposals by their edges. A picture's ends lie between frames, a sound's anywhere."""
    steps = np.flatnonzero(~np.isnan(scores))
    found[:, START:] = found[:, START:].clip(steps[0], steps[-1] + 1)
    if edges is not None:
        found = ranked(found, between_edges(edges, scores, rate, settings))
        found = snap_to_edges(found, edges, settings)
    if on_grid:
        found[:, START:] = found[:, START:].round()
    if edges is None:
        return found
    return against_flanks(rescore(found, edges, seen, on_grid, settings), scores, rate, settings)
