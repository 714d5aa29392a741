"""The last stage: fit ERF's tree, the probabilities and the threshold on validation clips."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from sklearn.tree import DecisionTreeClassifier

from erf_tfd.clock import FRAME_RATE_HZ, MODALITIES
from erf_tfd.datasets.labels import Label
from erf_tfd.segments import erf
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.verdict import Calibration, Decision, signs

WHOLE_SHARE = 0.9
"""A stream is wholly fake when one segment covers this much of it."""


def fit_decision(
    findings: Sequence[Findings], labels: Sequence[Label], false_alarm_rate: float
) -> Decision:
    streams = [
        (modality, evidence, label.segments(modality))
        for found, label in zip(findings, labels, strict=True)
        for modality, evidence in found.evidence.items()
    ]
    calibrations = {
        modality: fit_calibration(
            np.array([signs(evidence) for m, evidence, _ in streams if m == modality]),
            np.array([bool(spans) for m, _, spans in streams if m == modality]),
        )
        for modality in MODALITIES
    }
    wholes = [
        any((b - a) * FRAME_RATE_HZ >= WHOLE_SHARE * len(evidence.frame_scores) for a, b in spans)
        for _, evidence, spans in streams
    ]
    tree = fit_tree([erf.statistics(evidence) for _, evidence, _ in streams], wholes)
    decision = Decision(calibrations=calibrations, tree=tree)
    genuine = [
        max(decision.probabilities(m, evidence)[0] for m, evidence in found.evidence.items())
        for found, label in zip(findings, labels, strict=True)
        if found.evidence and not label.is_fake
    ]
    needed = np.quantile(genuine, 1 - false_alarm_rate, method="higher") if genuine else 0
    return decision.model_copy(update={"threshold": max(0.5, float(needed))})


def fit_calibration(inputs: np.ndarray, is_fake: np.ndarray) -> Calibration:
    """Logistic regression with no negative weight: more evidence must never lower a probability."""
    if len(set(is_fake.tolist())) < 2:
        return Calibration()
    sides = np.where(is_fake, 1, -1)

    def cost(parameters: np.ndarray) -> float:
        margins = sides * (inputs @ parameters[:2] + parameters[2])
        return np.logaddexp(0, -margins).sum() + ((parameters[:2] - 0.5) ** 2).sum()

    best = minimize(cost, np.array([0.5, 0.5, 0.0]), bounds=[(0, None), (0, None), (None, None)]).x
    return Calibration(weights=(best[0], best[1]), bias=best[2])


def fit_tree(statistics: Sequence[dict[str, float]], wholly_fake: Sequence[bool]) -> erf.Tree:
    if not any(wholly_fake):
        return erf.Tree(probability=0.0)
    inputs = [[row[name] for name in erf.STATISTICS] for row in statistics]
    fitter = DecisionTreeClassifier(
        max_depth=3, min_samples_leaf=8, monotonic_cst=[1] * len(erf.STATISTICS), random_state=0
    )
    nodes = fitter.fit(inputs, wholly_fake).tree_

    def convert(node: int) -> erf.Tree:
        # Half a genuine clip is added, so that a small leaf never claims certainty.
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

    return convert(0)
