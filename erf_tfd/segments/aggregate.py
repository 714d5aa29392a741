"""A whole video's evidence becomes its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES, Modality
from erf_tfd.core.features import VideoFeatures
from erf_tfd.core.tracks import Track
from erf_tfd.result import FrameScores, Result, Segment
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.notes import describe
from erf_tfd.segments.proposals import NONE, SCORE, deduplicated, disjoint, ranked
from erf_tfd.segments.soft_nms import soft_nms
from erf_tfd.segments.verdict import Decision, with_verdict
from erf_tfd.settings.segments import SegmentSettings


@dataclass(frozen=True)
class Findings:
    evidence: Mapping[Modality, Evidence]
    """Of the main tracks that have any."""
    anomaly: np.ndarray
    others: Mapping[Modality, Sequence[Evidence | None]] = field(default_factory=dict)
    """Of each of `Features.others`."""


def aggregate(
    video: VideoFeatures, findings: Findings, settings: SegmentSettings, decision: Decision
) -> Result:
    duration = max(own.end_seconds for features in video.values() for own in features.tracks)
    judged = {m: tracks for m in video if (tracks := judged_tracks(video, findings, m))}
    nothing = np.full_like(findings.anomaly, np.nan)
    audio, visual = (
        np.fmax.reduce([nothing, *(evidence.frame_scores for _, evidence in judged.get(m, ()))])
        for m in MODALITIES
    )
    result = Result(
        duration_seconds=duration,
        notes=describe(video, duration),
        frame_scores=FrameScores(audio, visual, findings.anomaly),
    )
    if not judged:
        return result

    probabilities, wholes, segments, candidates, n_suspects = {}, [], [], [], 0
    unflagged = []
    for modality, tracks in judged.items():
        own = [_judge(modality, *track, duration, settings, decision) for track in tracks]
        likeliest = max(own, key=lambda track: track.probability)
        probabilities[modality] = likeliest.probability
        if not likeliest.segments:
            unflagged.append(likeliest.best)
        wholes += [track.wholly for track in own if settings.erf == "tree"]
        segments += [segment for track in own for segment in track.segments]
        candidates.append(deduplicated(ranked(*(track.candidates for track in own))))
        n_suspects += sum(track.n_suspects for track in own)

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
        with_verdict(result, probabilities, segments),
        fully_fake_probability=max(wholes, default=None),
        candidates=tuple(unflagged),
        proposals=joined,
        merged_proposals=merged,
    )


def judged_tracks(
    video: VideoFeatures, findings: Findings, modality: Modality
) -> list[tuple[Track, Evidence]]:
    """Pair each track that counts, and that has evidence, with that evidence."""
    features = video[modality]
    found = findings.evidence.get(modality), *findings.others.get(modality, ())
    pairs = zip((own.track for own in features.tracks), found, strict=True)
    return [(track, own) for track, own in pairs if own and features.is_judged(track)]


@dataclass(frozen=True)
class _Judgement:
    probability: float
    wholly: float
    segments: list[Segment]
    best: Segment
    candidates: np.ndarray
    n_suspects: int


def _judge(
    modality: Modality,
    track: Track,
    evidence: Evidence,
    duration: float,
    settings: SegmentSettings,
    decision: Decision,
) -> _Judgement:
    """Judge one sound track, set of channels or face by itself."""
    scores, by_tree = evidence.proposals[:, SCORE], settings.erf == "tree"
    shown = scores >= min(settings.least_shown_score, scores[0])
    suspects = disjoint(evidence.proposals[shown], settings.touching_seconds)
    probability, wholly = decision.probabilities(modality, evidence, settings)
    whole = np.array([[wholly if by_tree else 0.0, *_extent(evidence, duration)]])
    rows = whole if whole[0, SCORE] > settings.whole.shown_probability else suspects
    segment = partial(_segment, modality, track)
    segments = [*map(segment, rows)] if probability > decision.threshold else []
    candidates = ranked(evidence.proposals, whole if by_tree else NONE)
    return _Judgement(
        probability, wholly, segments, segment(suspects[0]), candidates, len(suspects)
    )


def _segment(modality: Modality, track: Track, proposal: np.ndarray) -> Segment:
    score, start, end = proposal.tolist()
    return Segment(
        modality, start, end, score, track.number, track.channels, track.box_within(start, end)
    )


def _extent(evidence: Evidence, duration: float) -> tuple[float, float]:
    frames = np.flatnonzero(~np.isnan(evidence.frame_scores))
    return frames[0] / FRAME_RATE_HZ, min(duration, (frames[-1] + 1) / FRAME_RATE_HZ)
