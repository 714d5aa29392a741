"""Add the metrics, the curves and the true segments to a run's report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve
from upath import UPath

from erf_tfd.core.clock import MODALITIES
from erf_tfd.datasets.labels import Label
from erf_tfd.errors import ErfTfdError
from erf_tfd.outputs.submission import Prediction
from erf_tfd.report.data import pack
from erf_tfd.report.page import evaluation_tag
from erf_tfd.storage.paths import write_atomically

MOST_POINTS = 400


def add_evaluation(
    report: UPath,
    predicted: Mapping[str, Prediction],
    labels: Mapping[str, Label],
    summary: Mapping[str, Any],
) -> None:
    """Put an evaluation in the report, in place of any other. Both maps have submission keys."""
    before, tag, rest = report.read_bytes().partition(evaluation_tag(predicted).encode())
    if not tag:
        raise ErfTfdError(f"{report} is of other videos than the submission beside it")
    is_fake = np.array([label.is_fake for label in labels.values()])
    probabilities = np.array([predicted[key].probability for key in labels])
    content = {
        **summary,
        "curves": _curves(is_fake, probabilities, summary["threshold"]),
        "truth": [_truth(labels[key]) if key in labels else None for key in predicted],
    }
    write_atomically(report, before + tag + pack(content).encode() + rest[rest.index(b"<") :])


def _curves(
    is_fake: np.ndarray, probabilities: np.ndarray, threshold: float
) -> dict[str, Any] | None:
    if is_fake.all() or not is_fake.any():
        return None
    false_alarms, hits, _ = roc_curve(is_fake, probabilities)
    precision, recall, _ = precision_recall_curve(is_fake, probabilities)
    flagged = probabilities > threshold
    return {
        "operatingPoint": {
            "falseAlarms": float(flagged[~is_fake].mean()),
            "recall": float(flagged[is_fake].mean()),
            "precision": float(is_fake[flagged].mean()) if flagged.any() else None,
        },
        "roc": _downsample_curve(false_alarms, hits),
        "precisionRecall": _downsample_curve(recall, precision),
        "shareFake": float(is_fake.mean()),
    }


def _downsample_curve(x: np.ndarray, y: np.ndarray) -> list[list[float]]:
    """Points spread evenly along the curve, so that its bends are kept."""
    travelled = np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])).cumsum()
    kept = np.unique(travelled.searchsorted(np.linspace(0, travelled[-1], MOST_POINTS)))
    return np.column_stack([x, y])[kept].round(4).tolist()


def _truth(label: Label) -> tuple[bool, list[tuple[str, float, float]]]:
    spans = [(str(m), *span) for m in MODALITIES for span in label.segments(m)]
    return label.is_fake, spans or [("unstated", *span) for span in label.fake_segments]
