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
    return Matched(predictions, labels, protocol, threshold).measure()


class Matched:
    """Proposals matched to the true segments once, so that any subset is quick to measure."""

    def __init__(
        self,
        predictions: Sequence[Prediction],
        labels: Sequence[Label],
        protocol: Protocol,
        threshold: float,
    ) -> None:
        self._protocol, self._threshold = protocol, threshold
        self.is_fake = np.array([label.is_fake for label in labels])
        self._probabilities = np.array([prediction.probability for prediction in predictions])
        self._n_true = np.zeros(len(labels), int)
        self._n_recalled = np.zeros((len(labels), len(protocol.ar_weights)), int)

        margin = IOU_TOLERANCE if protocol.official_quirks else -IOU_TOLERANCE
        levels, n_proposals = np.array(list(protocol.ap_weights)), np.zeros(len(labels), int)
        scores, hits = [np.empty(0)], [np.empty((len(levels), 0), bool)]
        for video, (prediction, label) in enumerate(zip(predictions, labels, strict=True)):
            # A right proposal would count as wrong where the label lacks a forgery's times.
            if label.untimed or not (label.is_fake or protocol.official_quirks):
                continue
            truth = np.array(label.fake_segments).reshape(-1, 1, 2)
            overlaps = iou(truth, prediction.proposals) - margin  # [true segments, proposals]
            self._n_true[video], n_proposals[video] = overlaps.shape
            scores.append(prediction.proposals[:, SCORE])
            hits.append(_claim(overlaps, levels))
            for index, n in enumerate(protocol.ar_weights):
                best = overlaps[:, :n].max(axis=1, initial=0)
                self._n_recalled[video, index] = np.count_nonzero(best[:, None] > AR_THRESHOLDS)

        # Of all proposals, best first: each one's video, and at each level the places of the hits.
        order = np.argsort(-np.concatenate(scores), kind="stable")
        self._videos = np.repeat(np.arange(len(labels), dtype=np.int32), n_proposals)[order]
        self._hits = [np.flatnonzero(row[order]) for row in np.concatenate(hits, axis=1)]

    def measure(self, chosen: np.ndarray | None = None) -> Metrics:
        """Measure the videos of a mask, or all."""
        chosen = np.ones_like(self.is_fake) if chosen is None else chosen
        is_fake, probabilities = self.is_fake[chosen], self._probabilities[chosen]
        auc = float(roc_auc_score(is_fake, probabilities)) if 0 < is_fake.mean() < 1 else None
        metrics: Metrics = {"auc": auc} | self._localization(chosen)

        called = probabilities > self._threshold
        rates = precision_recall_fscore_support(is_fake, called, average="binary", zero_division=0)
        metrics["accuracy"] = float((called == is_fake).mean())
        metrics |= dict(zip(("precision", "recall", "f1"), map(float, rates[:3]), strict=True))
        if self._protocol.has_final:
            located = metrics["localization"]
            metrics["final"] = None if auc is None or located is None else (auc + located) / 2
        return metrics

    def _localization(self, chosen: np.ndarray) -> Metrics:
        protocol = self._protocol
        weights = {f"ap@{level}": weight for level, weight in protocol.ap_weights.items()}
        weights |= {f"ar@{n}": weight for n, weight in protocol.ar_weights.items()}
        if not (n_true := self._n_true[chosen].sum()):
            return dict.fromkeys(
                [*weights, "localization"] if protocol.has_localization else weights
            )

        counted = chosen[self._videos]
        ranks = counted.cumsum(dtype=np.int32)
        precisions = [
            _average_precision(ranks[places[counted[places]]], n_true, protocol.official_quirks)
            for places in self._hits
        ]
        recalls = self._n_recalled[chosen].sum(axis=0) / (n_true * len(AR_THRESHOLDS))
        values = np.array([*precisions, *recalls])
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


def _average_precision(ranks: np.ndarray, n_true: int, skip_first_rank: bool) -> float:
    """Compute AP from the ranks of the hits, which count from 1."""
    precision = np.arange(1, len(ranks) + 1) / ranks
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[ranks > int(skip_first_rank)].sum() / n_true)
