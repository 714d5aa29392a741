"""Pair a submission with its labels, and measure it."""

import json
from collections import Counter
from collections.abc import Mapping

from upath import UPath

from erf_tfd.datasets.labels import Label, read_labels
from erf_tfd.datasets.layouts import find_splits
from erf_tfd.errors import UsageError
from erf_tfd.evaluation.metrics import Metrics, measure
from erf_tfd.evaluation.protocols import PROTOCOLS, ProtocolName
from erf_tfd.outputs.run import RUN_FILE
from erf_tfd.outputs.submission import Prediction, read_predictions


def evaluate(
    predictions: UPath, labels: UPath, protocol: ProtocolName | None, threshold: float | None = None
) -> Metrics:
    """Every video of each split that the predictions touch must have a prediction.

    The protocol defaults to the data set's own, and the threshold to the run's.
    """
    predicted = read_predictions(predictions)
    splits, own_protocol = _read_splits(labels)
    paired = [(_pair(split, predicted), split) for split in splits]
    # Splits can share names, so one that is wholly predicted is taken to be the one meant.
    chosen = [pair for pair in paired if pair[0] and all(pair[0])] or [
        p for p in paired if any(p[0])
    ]
    if not chosen:
        raise UsageError(f"no video in {predictions} has a label in {labels}")
    pairs = [pair for found, split in chosen for pair in zip(found, split, strict=True)]
    if missing := [label.file for prediction, label in pairs if prediction is None]:
        raise UsageError(
            f"{len(missing)} of {len(pairs)} labelled videos have no prediction, "
            f"such as {missing[0]}"
        )
    return measure(
        [prediction for prediction, _ in pairs if prediction],
        [label for _, label in pairs],
        PROTOCOLS[protocol or own_protocol],
        _run_threshold(predictions) if threshold is None else threshold,
    )


def _read_splits(path: UPath) -> tuple[list[list[Label]], ProtocolName]:
    if splits := find_splits(path):
        return [split.labels() for split in splits], splits[0].layout
    if path.is_dir():
        raise UsageError(
            f"{path} is not a data set's root: it has no val_metadata_workshop, val_metadata.json "
            "or their like for train or test"
        )
    by_split: dict[str | None, list[Label]] = {}
    for label in read_labels(path):
        by_split.setdefault(label.split, []).append(label)
    return list(by_split.values()), "ddl-av"


def _pair(labels: list[Label], predicted: Mapping[str, Prediction]) -> list[Prediction | None]:
    """By the listed path, or by the bare file name where no other video has it."""
    names = [label.file.rpartition("/")[2] for label in labels]
    counts = Counter(names)
    return [
        predicted.get(label.file) or (predicted.get(name) if counts[name] == 1 else None)
        for label, name in zip(labels, names, strict=True)
    ]


def _run_threshold(predictions: UPath) -> float:
    run = predictions / RUN_FILE
    return json.loads(run.read_bytes())["threshold"] if run.is_file() else 0.5
