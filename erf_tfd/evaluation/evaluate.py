"""Pair a submission with its labels, and measure it."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from upath import UPath

from erf_tfd.datasets.labels import AV1M_TYPES, Label, read_labels
from erf_tfd.datasets.layouts import KNOWN_ROOTS, Layout, find_splits, usual_split
from erf_tfd.errors import ErfTfdError, UsageError
from erf_tfd.evaluation.breakdown import break_down
from erf_tfd.evaluation.comparison import Difference, find_differences
from erf_tfd.evaluation.metrics import Matched, Metrics
from erf_tfd.evaluation.protocols import PROTOCOLS
from erf_tfd.outputs.folder import REPORT_FILE, RUN_FILE
from erf_tfd.outputs.submission import Prediction, read_predictions
from erf_tfd.report.evaluation import add_evaluation
from erf_tfd.runtime.progress import console, escape_controls, with_progress
from erf_tfd.storage.locking import lock_folder
from erf_tfd.storage.paths import printable

Pairs = list[tuple[str | None, Label]]
"""Each label, with its key in the submission."""


@dataclass(frozen=True)
class Comparison:
    runs: dict[str, Metrics]
    differences: dict[str, dict[str, Difference]]
    """Of each further run from the first."""


def evaluate(
    predictions: UPath,
    labels: UPath,
    protocol: Layout | None,
    threshold: float | None = None,
    by: Sequence[str] = (),
    split: str | None = None,
) -> Metrics:
    """Measure predictions, which must cover `split`, or else each split that they touch.

    The protocol defaults to the data set's own, and the threshold to the run's. A run's report
    gets the figures, the curves and the true segments.
    """
    return compare({"": predictions}, labels, protocol, threshold, by, split).runs[""]


def compare(
    runs: Mapping[str, UPath],
    labels: UPath,
    protocol: Layout | None,
    threshold: float | None = None,
    by: Sequence[str] = (),
    split: str | None = None,
) -> Comparison:
    """Evaluate named runs of the same videos, and find how each differs from the first."""
    splits, own_protocol = _read_splits(labels, split)
    comparison, first = Comparison({}, {}), None
    for name, predictions in runs.items():
        truth, matched, comparison.runs[name] = _evaluate(
            predictions, labels, splits, protocol or own_protocol, threshold, by
        )
        if not first:
            first = name, truth, matched
        elif truth != first[1]:
            raise UsageError(
                f"{first[0]} and {name} cover different splits: choose one with --split"
            )
        else:
            comparison.differences[name] = find_differences(first[2], matched)
    return comparison


def _evaluate(
    predictions: UPath,
    labels: UPath,
    splits: list[list[Label]],
    protocol: Layout,
    threshold: float | None,
    by: Sequence[str],
) -> tuple[list[Label], Matched, Metrics]:
    predicted = read_predictions(predictions)
    pairs = _choose([list(zip(_keys(split, predicted), split, strict=True)) for split in splits])
    if not pairs:
        raise UsageError(f"no video in {predictions} has a label in {labels}")
    if missing := [label.file for key, label in pairs if key is None]:
        raise UsageError(
            f"{len(missing)} of {len(pairs)} labelled videos have no prediction in {predictions}, "
            f"such as {missing[0]}"
        )
    threshold = _run_threshold(predictions) if threshold is None else threshold
    console.print(f"{len(pairs)} videos, the {protocol} protocol, threshold {threshold:.4g}")
    found = [predicted[key] for key, _ in pairs if key]
    truth = [label for _, label in pairs]
    metrics = (matched := Matched(found, truth, PROTOCOLS[protocol], threshold)).measure()
    overall: dict[str, Any] = {
        "labels": printable(labels),
        "protocol": protocol,
        "threshold": threshold,
    }
    overall["metrics"] = dict(metrics)
    for column in by:
        metrics |= break_down(found, truth, column, PROTOCOLS[protocol], threshold)
    if (report := predictions / REPORT_FILE).is_file():
        try:
            with lock_folder(predictions):
                add_evaluation(report, predicted, {k: label for k, label in pairs if k}, overall)
            console.print(escape_controls(f"The curves and the true segments are in {report}"))
        except ErfTfdError as error:  # The figures are still wanted, as of a read-only folder.
            console.print(escape_controls(f"The report stays as it was: {error}"))
    return truth, matched, metrics


def _choose(splits: list[Pairs]) -> Pairs:
    """The splits that were predicted. One that only shares names with a complete one was not."""
    complete = [split for split in splits if all(key for key, _ in split)]
    explained = {None, *(key for split in complete for key, _ in split)}
    partial = [split for split in splits if any(key not in explained for key, _ in split)]
    return [pair for split in complete + partial for pair in split]


def _read_splits(path: UPath, only: str | None) -> tuple[list[list[Label]], Layout]:
    if find_splits(path) or (only and path.is_dir()):
        splits = find_splits(path, only)
        return [_gather(split.labels()) for split in splits], splits[0].layout
    if path.is_dir():
        raise UsageError(f"{path} is not a data set's root: name {KNOWN_ROOTS}")
    labels = _gather(read_labels(path))
    by_split: dict[str | None, list[Label]] = {}
    for label in labels:
        by_split.setdefault(label.split, []).append(label)
    chosen = [
        own for name, own in by_split.items() if not only or usual_split(name) == usual_split(only)
    ]
    if only and not chosen:
        found = ", ".join(filter(None, by_split)) or "none"
        raise UsageError(f"{path} has no split {only!r}: it has {found}")
    return chosen, _protocol_of(labels)


def _gather(labels: Iterable[Label]) -> list[Label]:
    return list(with_progress(labels, "Reading the labels", None, quiet_if_brief=True))


def _protocol_of(labels: list[Label]) -> Layout:
    if any(label.fake_periods is not None for label in labels):
        return "lav-df"
    return "av1m" if any(label.modify_type in AV1M_TYPES for label in labels) else "ddl-av"


def _keys(labels: list[Label], predicted: Mapping[str, Prediction]) -> list[str | None]:
    """Key videos by the listed path, or by its longest end that no other label's path has."""

    def ends(label: Label) -> list[str]:
        parts = label.file.split("/")
        return [end for n in range(len(parts)) if (end := "/".join(parts[n:])) in predicted]

    counts = Counter(end for label in labels for end in ends(label))
    return [
        next((end for end in ends(label) if end == label.file or counts[end] == 1), None)
        for label in labels
    ]


def _run_threshold(predictions: UPath) -> float:
    if not (run := predictions / RUN_FILE).is_file():
        return 0.5
    try:
        return float(json.loads(run.read_bytes())["threshold"])
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{run} gives no threshold: name one with --threshold") from error
