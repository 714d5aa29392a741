"""The metrics again, for each kind of video."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from erf_tfd.core.clock import MODALITIES
from erf_tfd.datasets.labels import Label
from erf_tfd.errors import UsageError
from erf_tfd.evaluation.metrics import Metrics, measure
from erf_tfd.evaluation.protocols import Protocol
from erf_tfd.outputs.submission import Prediction

LENGTH_CLASSES = {"0-0.5 s": 0.5, "0.5-1 s": 1.0, "1-2 s": 2.0, "over 2 s": np.inf}


def break_down(
    predictions: Sequence[Prediction],
    labels: Sequence[Label],
    by: str,
    protocol: Protocol,
    threshold: float,
) -> Metrics:
    """Measure each group of videos, under names such as `generator=wav2lip/auc`.

    A group with no genuine video is measured against all of the genuine ones.
    """
    members = defaultdict(list)
    for index, label in enumerate(labels):
        for value in _groups(label, by):
            members[value].append(index)
    if not members:
        known = {name for label in labels for name in label.model_extra or ()}
        columns = ", ".join(["modality", "length", "modify_type", *sorted(known)])
        raise UsageError(f"the labels have no {by!r}: choose from {columns}")

    is_fake = np.array([label.is_fake for label in labels])
    probabilities = np.array([prediction.probability for prediction in predictions])
    breakdown: Metrics = {}
    for value, own in sorted(members.items()):
        chosen = own + (np.flatnonzero(~is_fake).tolist() if is_fake[own].all() else [])
        some_predictions, some_labels = (
            [predictions[i] for i in chosen],
            [labels[i] for i in chosen],
        )
        low, high = auc_interval(is_fake[chosen], probabilities[chosen])
        figures = {
            "videos": len(own),
            "flagged": float(np.mean(probabilities[own] > threshold)),
            "auc_low": low,
            "auc_high": high,
        } | measure(some_predictions, some_labels, protocol, threshold)
        breakdown |= {f"{by}={value}/{name}": figure for name, figure in figures.items()}
    return breakdown


def _groups(label: Label, by: str) -> list[str]:
    if by in ("modality", "length") and not label.is_fake:
        return ["genuine"]
    if by == "modality":
        return ["+".join(m for m in MODALITIES if label.is_forged(m)) or "unstated"]
    if by == "length":
        longest = max((round(end - start, 6) for start, end in label.fake_segments), default=None)
        if longest is None:
            return ["unstated"]
        return [next(name for name, limit in LENGTH_CLASSES.items() if longest <= limit)]
    value = dict(label).get(by)
    values = value if isinstance(value, list) else [value]
    return sorted({str(value) for value in values if value is not None})


def auc_interval(is_fake: np.ndarray, scores: np.ndarray) -> tuple[float | None, float | None]:
    """Give the AUC's 95% interval by DeLong et al. (1988), taking the videos as independent."""
    if min(is_fake.sum(), (~is_fake).sum()) < 2:
        return None, None
    ranks = rankdata(scores)
    # For each video, the share of the other class that scores lower.
    fake, genuine = (
        (ranks[own] - rankdata(scores[own])) / (~own).sum() for own in (is_fake, ~is_fake)
    )
    margin = 1.96 * np.sqrt(sum(shares.var(ddof=1) / len(shares) for shares in (fake, genuine)))
    return float(max(0, fake.mean() - margin)), float(min(1, fake.mean() + margin))
