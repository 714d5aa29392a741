"""Combine several models' results for one video."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from erf_tfd.core.clock import MODALITIES
from erf_tfd.result import FrameScores, Result, Segment
from erf_tfd.segments.proposals import NONE, SCORE, START, iou, ranked
from erf_tfd.segments.verdict import with_verdict

MATCHING_IOU = 0.55
"""Two models' proposals are of one segment above this. It enters an ensemble's `model_id`."""


def combine_thresholds(thresholds: Sequence[float]) -> float:
    return (
        thresholds[0] if len(set(thresholds)) == 1 else float(expit(_log_odds(thresholds).mean()))
    )


def combine_results(results: Sequence[Result], thresholds: Sequence[float]) -> Result:
    """Average each stream's log-odds. It is flagged if they pass the thresholds on average."""
    judged = [result for result in results if result.fake_probability is not None]
    if len(results) == 1 or not judged:
        return results[0]
    probabilities, segments, candidates = {}, [], []
    for modality in MODALITIES:
        own = np.array([getattr(result, f"{modality}_probability") for result in results], float)
        if np.isnan(own).all():
            continue
        margin = np.nanmean(_log_odds(own) - _log_odds(thresholds))
        probabilities[modality] = float(expit(margin + _log_odds(thresholds).mean()))
        found = [s for result in results for s in result.segments if s.modality == modality]
        if margin > 0:
            segments += _best_apart(found)
        else:
            found += [s for result in results for s in result.candidates if s.modality == modality]
            candidates += _best_apart(found)[:1]
    wholes = [p for result in results if (p := result.fully_fake_probability) is not None]
    probability = max(probabilities.values())
    return replace(
        with_verdict(judged[0], probabilities, segments),
        fully_fake_probability=min(probability, float(np.mean(wholes))) if wholes else None,
        candidates=tuple(candidates),
        notes=tuple(dict.fromkeys(note for result in results for note in result.notes)),
        frame_scores=_mean_scores([r.frame_scores for r in results if r.frame_scores]),
        proposals=fuse_proposals([result.proposals for result in judged]),
        merged_proposals=fuse_proposals([result.merged_proposals for result in judged]),
    )


def fuse_proposals(lists: Sequence[np.ndarray]) -> np.ndarray:
    """Fuse ranked lists, after weighted boxes fusion (Solovyev et al., 2021).

    The best free proposal takes each other list's best free one that matches it. They get the
    mean of their scores, with 0 for a list that has none, and their ends weighted by score.
    """
    pooled = np.concatenate([NONE, *lists])
    order = np.argsort(-pooled[:, SCORE], kind="stable")
    pooled, members = pooled[order], np.repeat(np.arange(len(lists)), [*map(len, lists)])[order]
    groups, n_groups = np.full(len(pooled), -1), 0
    for index, proposal in enumerate(pooled):
        if groups[index] < 0:
            matching = np.flatnonzero((groups < 0) & (iou(proposal, pooled) > MATCHING_IOU))
            best = {members[other]: other for other in matching[::-1]} | {members[index]: index}
            groups[[*best.values()]], n_groups = n_groups, n_groups + 1
    weights = pooled[:, SCORE] + 1e-12
    ends = (
        np.bincount(groups, weights * own) / np.bincount(groups, weights)
        for own in pooled[:, START:].T
    )
    fused = np.column_stack([np.bincount(groups, pooled[:, SCORE]) / len(lists), *ends])
    return ranked(fused)[: max(map(len, lists))]


def _best_apart(segments: Sequence[Segment]) -> list[Segment]:
    """Keep the better of any two segments of a track that overlap or touch, best first."""
    kept: list[Segment] = []
    for new in sorted(segments, key=lambda segment: -segment.score):
        if not any(
            (old.track, old.channels) == (new.track, new.channels)
            and max(old.start_seconds, new.start_seconds) <= min(old.end_seconds, new.end_seconds)
            for old in kept
        ):
            kept.append(new)
    return kept


def _mean_scores(members: Sequence[FrameScores]) -> FrameScores:
    """Average each frame's score over the members that have evidence there."""
    scores = np.array([[*vars(member).values()] for member in members])  # [members, 3, frames]
    with np.errstate(invalid="ignore"):
        return FrameScores(*np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0))


def _log_odds(probabilities: Sequence[float] | np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, 1e-15, 1 - 1e-15))
