"""The last stage: fit ERF's tree, the probabilities and the threshold on validation clips."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.tree import DecisionTreeClassifier

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES, Span
from erf_tfd.datasets.labels import Label
from erf_tfd.segments import erf
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.signs import Signs, measure_signs
from erf_tfd.segments.threshold import choose_threshold
from erf_tfd.segments.verdict import Decision, Regression
from erf_tfd.settings.schema import Settings
from erf_tfd.settings.segments import Sign

WHOLE_SHARE = 0.9
"""A stream is wholly fake when one segment covers this much of it."""
MOST_FAKE_PROBABILITIES = 200


@dataclass(frozen=True)
class _Stream:
    evidence: Evidence
    spans: list[Span]
    is_forged: bool

    @property
    def wholly_fake(self) -> bool:
        seconds = (
            np.ptp(np.flatnonzero(np.isfinite(self.evidence.frame_scores))) + 1
        ) / FRAME_RATE_HZ
        return any(end - start >= WHOLE_SHARE * seconds for start, end in self.spans)


def fit_decision(
    findings: Sequence[Findings], labels: Sequence[Label], settings: Settings, former: Decision
) -> Decision:
    """Fit the decision. What these clips cannot fit stays, but no threshold is below the least."""
    kept = settings.training.kept_stream
    regressions, trees = dict(former.regressions), dict(former.trees)
    for modality in set(MODALITIES) - {kept}:
        streams = [
            _Stream(found.evidence[modality], label.segments(modality), is_forged)
            for found, label in zip(findings, labels, strict=True)
            if modality in found.evidence and (is_forged := label.is_forged(modality)) is not None
        ]
        if settings.segments.erf == "tree":
            forged = [stream for stream in streams if stream.spans]
            statistics = [erf.statistics(s.evidence, settings.segments.whole) for s in forged]
            tree = fit_tree(statistics, [stream.wholly_fake for stream in forged])
            trees[modality] = tree or trees[modality]
        fitted = fit_regression(
            [measure_signs(stream.evidence, settings.segments) for stream in streams],
            [stream.is_forged for stream in streams],
            settings.training.fitted_signs[modality],
            settings.training.fixed_weights,
        )
        regressions[modality] = fitted or regressions[modality]
    decision = Decision(regressions=regressions, trees=trees)
    genuine = [
        max(decision.probabilities(m, found.evidence[m], settings.segments)[0] for m in learnt)
        for found, label in zip(findings, labels, strict=True)
        if (learnt := found.evidence.keys() - {kept}) and not label.is_fake
    ]
    rate = settings.training.false_alarm_rate
    needed = choose_threshold(genuine, rate).value if genuine else former.threshold
    threshold = max(settings.training.least_threshold, needed)
    if kept:  # Its odds move with the threshold's, so that it flags what it did.
        old, new = logit(np.clip([former.threshold, threshold], 1e-12, 1 - 1e-12))
        own = regressions[kept]
        regressions[kept] = Regression(weights=own.weights, bias=own.bias + new - old)
    decision = Decision(regressions=regressions, trees=trees, threshold=threshold)
    return with_fake_probabilities(decision, findings, labels, settings)


def with_fake_probabilities(
    decision: Decision, findings: Sequence[Findings], labels: Sequence[Label], settings: Settings
) -> Decision:
    """Add the forgeries' probabilities to a decision, or evenly spaced ranks of very many."""
    fakes = [
        max(decision.probabilities(m, e, settings.segments)[0] for m, e in found.evidence.items())
        for found, label in zip(findings, labels, strict=True)
        if found.evidence and label.is_fake
    ]
    n_kept = min(len(fakes), MOST_FAKE_PROBABILITIES)
    kept = np.sort(fakes)[((np.arange(n_kept) + 0.5) * len(fakes) / max(1, n_kept)).astype(int)]
    return decision.model_copy(update={"fake_probabilities": tuple(kept.tolist())})


def fit_regression(
    signs: Sequence[Signs], is_fake: Sequence[bool], fitted: Sequence[Sign], fixed: Signs
) -> Regression | None:
    """Fit the bias and the `fitted` signs' weights, beside the `fixed` weights of the others.

    The two classes weigh the same, and the penalty is L2. scikit-learn's fit has neither fixed
    terms nor bounds. None if there is one class, or no sign earns a weight.
    """
    if len(set(is_fake)) < 2:
        return None
    given = Regression(weights={name: w for name, w in fixed.items() if name not in fitted})
    offsets, targets = np.array([given.log_odds(row) for row in signs]), np.array(is_fake, int)
    inputs = np.array([[1, *(row[name] for name in fitted)] for row in signs])
    balance = (len(targets) / 2 / np.bincount(targets))[targets]

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, penalised = inputs @ parameters + offsets, np.append(0, parameters[1:])
        loss = balance @ (np.logaddexp(0, log_odds) - targets * log_odds)
        gradient = (balance * (expit(log_odds) - targets)) @ inputs
        return loss + penalised @ penalised / 2, gradient + penalised

    # On a few clips a fit can come out backwards, and more evidence must never clear a video.
    bounds = [(None, None), *[(0, None)] * len(fitted)]
    bias, *weights = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    earned = {name: weight for name, weight in zip(fitted, weights, strict=True) if weight > 0}
    return Regression(weights=earned | given.weights, bias=bias) if earned else None


def fit_tree(
    statistics: Sequence[dict[str, float]], wholly_fake: Sequence[bool]
) -> erf.Tree | None:
    """Fit ERF's tree on forged streams. None if it would not split."""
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
