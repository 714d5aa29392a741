"""The last stage: fit ERF's tree, the probabilities and the threshold on validation clips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from erf_tfd.clock import FRAME_RATE_HZ, MODALITIES, Modality, Span
from erf_tfd.datasets.labels import Label
from erf_tfd.false_alarms import choose_threshold
from erf_tfd.segments import erf
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.verdict import Calibration, Decision, suspicion
from erf_tfd.settings import Settings

WHOLE_SHARE = 0.9
"""A stream is wholly fake when one segment covers this much of it."""


@dataclass(frozen=True)
class _Stream:
    modality: Modality
    evidence: Evidence
    spans: list[Span]

    @property
    def wholly_fake(self) -> bool:
        seconds = (
            np.ptp(np.flatnonzero(np.isfinite(self.evidence.frame_scores))) + 1
        ) / FRAME_RATE_HZ
        return any(end - start >= WHOLE_SHARE * seconds for start, end in self.spans)


def fit_decision(
    findings: Sequence[Findings], labels: Sequence[Label], settings: Settings, former: Decision
) -> Decision:
    """Whatever these clips cannot fit stays as it was, but no threshold is below the least."""
    streams = [
        _Stream(modality, evidence, label.segments(modality))
        for found, label in zip(findings, labels, strict=True)
        for modality, evidence in found.evidence.items()
    ]
    tree = Decision().tree
    if settings.segments.erf == "tree":
        forged = [stream for stream in streams if stream.spans]
        statistics = [erf.statistics(stream.evidence) for stream in forged]
        tree = fit_tree(statistics, [stream.wholly_fake for stream in forged]) or former.tree
    calibrations = {
        m: _fit_calibration([s for s in streams if s.modality == m]) or former.calibrations[m]
        for m in MODALITIES
    }
    decision = Decision(calibrations=calibrations, tree=tree)
    genuine = [
        max(decision.probabilities(m, evidence)[0] for m, evidence in found.evidence.items())
        for found, label in zip(findings, labels, strict=True)
        if found.evidence and not label.is_fake
    ]
    rate = settings.training.false_alarm_rate
    needed = choose_threshold(genuine, rate).value if genuine else former.threshold
    return decision.model_copy(update={"threshold": max(settings.training.least_threshold, needed)})


def _fit_calibration(streams: Sequence[_Stream]) -> Calibration | None:
    is_fake = [bool(stream.spans) for stream in streams]
    if len(set(is_fake)) < 2:
        return None
    inputs = [[suspicion(stream.evidence)] for stream in streams]
    fitted = LogisticRegression(class_weight="balanced").fit(inputs, is_fake)
    # On a few clips the fit can come out backwards, and more evidence must never clear a video.
    slope, bias = fitted.coef_.item(), fitted.intercept_.item()
    return Calibration(slope=slope, bias=bias) if slope > 0 else None


def fit_tree(
    statistics: Sequence[dict[str, float]], wholly_fake: Sequence[bool]
) -> erf.Tree | None:
    """Of forged streams. None if it would not split."""
    if not (n_rarer := min(sum(wholly_fake), len(wholly_fake) - sum(wholly_fake))):
        return None
    inputs = [[row[name] for name in erf.STATISTICS] for row in statistics]
    fitter = DecisionTreeClassifier(max_depth=3, min_samples_leaf=min(8, n_rarer), random_state=0)
    nodes = fitter.fit(inputs, wholly_fake).tree_

    def convert(node: int) -> erf.Tree:
        # Half a partly forged clip is added, so that a small leaf never claims certainty.
        size = nodes.n_node_samples[node]
        probability = nodes.value[node, 0, -1] * size / (size + 0.5)
        if nodes.children_left[node] < 0:
            return erf.Tree(probability=probability)
        return erf.Tree(
            probability=probability,
            statistic=erf.STATISTICS[nodes.feature[node]],
            threshold=nodes.threshold[node],
            below=convert(nodes.children_left[node]),
            above=convert(nodes.children_right[node]),
        )

    return convert(0) if nodes.node_count > 1 else None
