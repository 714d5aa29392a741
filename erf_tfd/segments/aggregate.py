"""A whole video's evidence becomes its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES, Modality
from erf_tfd.core.features import VideoFeatures
from erf_tfd.result import FrameScores, Result, Segment
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.notes import describe
from erf_tfd.segments.proposals import NONE, SCORE, deduplicated, disjoint, ranked
from erf_tfd.segments.soft_nms import soft_nms
from erf_tfd.segments.verdict import Decision
from erf_tfd.settings.segments import SegmentSettings


@dataclass(frozen=True)
class Findings:
    evidence: Mapping[Modality, Evidence]
    """For the streams that have any."""
    anomaly: np.ndarray


def aggregate(
    video: VideoFeatures, findings: Findings, settings: SegmentSettings, decision: Decision
) -> Result:
    duration = max(features.end_seconds for features in video.values())
    nothing = np.full_like(findings.anomaly, np.nan)
    tracks = {m: e.frame_scores for m, e in findings.evidence.items()}
    audio, visual = (tracks.get(modality, nothing) for modality in MODALITIES)
    result = Result(
        duration_seconds=duration,
        notes=describe(video, duration),
        frame_scores=FrameScores(audio, visual, findings.anomaly),
    )
    if not findings.evidence:
        return result

    by_tree = settings.erf == "tree"
    probabilities, wholes, segments, candidates, n_suspects = {}, {}, [], [], 0
    unflagged = []
    for modality, evidence in findings.evidence.items():
        scores = evidence.proposals[:, SCORE]
        shown = scores >= min(settings.least_shown_score, scores[0])
        suspects = disjoint(evidence.proposals[shown], settings.touching_seconds)
        if settings.erf == "rule":
            probabilities[modality] = float(scores[0])
        else:
            probabilities[modality], wholly = decision.probabilities(modality, evidence, settings)
            if by_tree:
                wholes[modality] = wholly
        whole = np.array([[wholes.get(modality, 0.0), *_extent(evidence, duration)]])
        if probabilities[modality] > decision.threshold:
            rows = whole if whole[0, SCORE] > settings.whole.shown_probability else suspects
            segments += [Segment(modality, a, b, score) for score, a, b in rows.tolist()]
        else:
            score, start, end = suspects[0].tolist()
            unflagged.append(Segment(modality, start, end, score))
        candidates.append(deduplicated(ranked(evidence.proposals, whole if by_tree else NONE)))
        n_suspects += len(suspects)

    n_each = settings.proposals_per_segment
    n_kept = max(settings.n_proposals, n_each * n_suspects)
    lists = [soft_nms(own, settings.soft_nms, n_kept) for own in candidates]
    joined = merged = ranked(*lists)[: max(settings.n_proposals, n_each * len(segments))]
    if len(lists) > 1:
        merged = soft_nms(ranked(*candidates), settings.soft_nms, len(joined))
    probability = max(probabilities.values())
    if settings.erf == "rule" and probability > settings.whole.rule_threshold:
        added = np.array([[settings.whole.rule_score_if_fake, 0.0, duration]])
        joined, merged = ranked(joined, added), ranked(merged, added)
    elif settings.erf == "rule":  # Only DDL-AV does not count proposals on real videos.
        joined = ranked(joined, np.array([[settings.whole.rule_score_if_real, 0.0, duration]]))
    return replace(
        result,
        verdict="fake" if probability > decision.threshold else "real",
        fake_probability=probability,
        audio_probability=probabilities.get("audio"),
        visual_probability=probabilities.get("visual"),
        fully_fake_probability=max(wholes.values(), default=None),
        segments=tuple(sorted(segments, key=lambda segment: segment.start_seconds)),
        candidates=tuple(unflagged),
        proposals=joined,
        merged_proposals=merged,
    )


def _extent(evidence: Evidence, duration: float) -> tuple[float, float]:
    frames = np.flatnonzero(~np.isnan(evidence.frame_scores))
    return frames[0] / FRAME_RATE_HZ, min(duration, (frames[-1] + 1) / FRAME_RATE_HZ)
