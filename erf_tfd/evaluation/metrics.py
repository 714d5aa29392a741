"""The metrics themselves."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from erf_tfd.datasets.labels import Label
from erf_tfd.evaluation.protocols import Protocol
from erf_tfd.outputs.submission import Prediction
from erf_tfd.segments.proposals import SCORE, iou

AR_THRESHOLDS = np.arange(50, 100, 5) / 100
# Ends on the frame grid give IoUs that equal a threshold but for rounding.
IOU_TOLERANCE = 1e-9

Metrics = dict[str, float | None]
"""Fractions. None stands for a figure that these videos do not define, as AUC with one class."""


def measure(
    predictions: Sequence[Prediction], labels: Sequence[Label], protocol: Protocol, threshold: float
) -> Metrics:
    is_fake = np.array([label.is_fake for label in labels])
    probabilities = np.array([prediction.probability for prediction in predictions])
    auc = float(roc_auc_score(is_fake, probabilities)) if 0 < is_fake.mean() < 1 else None
    metrics: Metrics = {"auc": auc} | _localization(predictions, labels, protocol)

    called = probabilities > threshold
    rates = precision_recall_fscore_support(is_fake, called, average="binary", zero_division=0)
    metrics["accuracy"] = float((called == is_fake).mean())
    metrics |= dict(zip(("precision", "recall", "f1"), map(float, rates[:3]), strict=True))
    if protocol.has_final:
        localization = metrics["localization"]
        metrics["final"] = None if auc is None or localization is None else (auc + localization) / 2
    return metrics


def _localization(
    predictions: Sequence[Prediction], labels: Sequence[Label], protocol: Protocol
) -> Metrics:
    weights = {f"ap@{level}": weight for level, weight in protocol.ap_weights.items()}
    weights |= {f"ar@{n}": weight for n, weight in protocol.ar_weights.items()}
    # A right proposal would count as wrong where the label lacks a forgery's times.
    n_true = sum(len(label.fake_segments) for label in labels if not label.untimed)
    if not n_true:
        return dict.fromkeys([*weights, "localization"] if protocol.has_localization else weights)

    margin = IOU_TOLERANCE if protocol.official_quirks else -IOU_TOLERANCE
    levels = np.array(list(protocol.ap_weights))
    scores, hits, recalled = [], [], np.zeros(len(protocol.ar_weights))
    for prediction, label in zip(predictions, labels, strict=True):
        if label.untimed or not (label.is_fake or protocol.official_quirks):
            continue
        truth = np.array(label.fake_segments).reshape(-1, 1, 2)
        overlaps = iou(truth, prediction.proposals) - margin  # [true segments, proposals]
        scores.append(prediction.proposals[:, SCORE])
        hits.append(_claim(overlaps, levels))
        for index, n in enumerate(protocol.ar_weights):
            best = overlaps[:, :n].max(axis=1, initial=0)
            recalled[index] += np.count_nonzero(best[:, None] > AR_THRESHOLDS)

    order = np.argsort(-np.concatenate(scores), kind="stable")
    pooled = np.concatenate(hits, axis=1)[:, order]
    precisions = [_average_precision(row, n_true, protocol.official_quirks) for row in pooled]
    values = np.array([*precisions, *(recalled / (n_true * len(AR_THRESHOLDS)))])
    metrics: Metrics = dict(zip(weights, values.tolist(), strict=True))
    if protocol.has_localization:
        metrics["localization"] = float(values @ list(weights.values()))
    return metrics


def _claim(overlaps: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """[levels, proposals]: each true segment in turn takes the first free proposal that fits."""
    claimed = np.zeros((len(levels), overlaps.shape[1]), bool)
    for row in overlaps:
        free = (row > levels[:, None]) & ~claimed
        claimed |= free & (free.cumsum(axis=1) == 1)
    return claimed


def _average_precision(hits: np.ndarray, n_true: int, skip_first_rank: bool) -> float:
    ranks = np.flatnonzero(hits) + 1
    precision = np.arange(1, len(ranks) + 1) / ranks
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[ranks > int(skip_first_rank)].sum() / n_true)
