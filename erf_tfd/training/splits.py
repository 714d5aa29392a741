"""A data set becomes clips to train on and clips to validate on."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from upath import UPath

from erf_tfd.datasets.layouts import KNOWN_ROOTS, Layout, Split, find_splits
from erf_tfd.errors import UsageError
from erf_tfd.runtime.progress import console
from erf_tfd.settings.schema import TrainingSettings
from erf_tfd.training.examples import Examples
from erf_tfd.training.label_checks import Faults, check_labels

FEW_MARKS = 100
"""Of forged or of genuine clips. A tenth of fewer could neither choose an epoch nor a threshold."""


@dataclass(frozen=True)
class Dataset:
    training: Examples
    validation: Examples
    layout: Layout
    faults: Faults
    """For the clips that fail only once they are decoded."""
    few_marks: bool = False
    """Whether the clips are too few to fit a decision, and can only correct a trained model."""


def read_dataset(
    roots: UPath | Sequence[UPath],
    settings: TrainingSettings,
    skip_faulty: bool = False,
    fine_tuning: bool = False,
) -> Dataset:
    """Read one data set, or several as one. The first with a val split decides the protocol."""
    roots = roots if isinstance(roots, Sequence) else [roots]
    found = [_find_splits(root) for root in roots]
    splits, named = [split for own in found for split in own], ", ".join(map(str, roots))
    if not any(split.name == "train" for split in splits):
        raise UsageError(f"{named} has no train split: name {KNOWN_ROOTS}")
    faults = Faults(skip_faulty)
    keeps_encoders = fine_tuning and not any(settings.encoder_epochs.values())
    training, validation = _check_and_merge(found, faults, keeps_encoders)
    if not training:
        raise UsageError(f"the train split of {named} has no labelled clips")
    layout = next((split for split in splits if split.name == "val"), splits[0]).layout
    if keeps_encoders and _are_few(training, validation):
        console.print(
            f"These are few marks ({len(training)}): they correct the model's verdicts, and its "
            "threshold stays"
        )
        judged = (validation or training).at_most(settings.validation_clips, settings.seed)
        return Dataset(training, judged, layout, faults, few_marks=True)
    if not validation:
        held_out = hold_out(training, settings.validation_share, settings.seed)
        training, validation = training.where(~held_out), training.where(held_out)
        console.print(
            f"There is no val split: {len(validation)} clips are held out by source video"
        )
    validation = validation.at_most(settings.validation_clips, settings.seed)
    for name, examples in (("training", training), ("validation", validation)):
        if not any(example.label.is_fake for example in examples):
            raise UsageError(
                f"no {name} clip is forged: training needs forgeries of at least two source videos"
            )
    n_genuine = sum(not example.label.is_fake for example in validation)
    if (n_genuine + 1) * settings.false_alarm_rate < 1:
        console.print(
            f"{n_genuine} genuine validation clips are too few to set the threshold for "
            f"{settings.false_alarm_rate:.0%} false alarms: run `erf-tfd calibrate` afterwards"
        )
    return Dataset(training, validation, layout, faults)


def _are_few(training: Examples, validation: Examples) -> bool:
    """Tell whether a split lacks a class, or there is too little of one to hold some out."""

    def n_rarer(examples: Examples) -> int:
        n_fake = sum(example.label.is_fake for example in examples)
        return min(n_fake, len(examples) - n_fake)

    if validation:
        return not (n_rarer(training) and n_rarer(validation))
    return n_rarer(training) < FEW_MARKS


def _find_splits(root: UPath) -> list[Split]:
    if splits := [split for split in find_splits(root) if split.name in ("train", "val")]:
        return splits
    raise UsageError(f"{root} has no train split: name {KNOWN_ROOTS}")


def _check_and_merge(
    datasets: list[list[Split]], faults: Faults, finds_track: bool
) -> tuple[Examples, Examples]:
    """Give the training and the validation clips. Of a file's labels, the last data set's holds."""
    checked = [{split.name: check_labels(split, finds_track) for split in own} for own in datasets]
    faults.report(fault for own in checked for _, wrong in own.values() for fault in wrong)
    # The first data set, which may be millions long, overrules none, and so needs no entries.
    last = {
        example.source.path: index
        for index, own in enumerate(checked[1:], 1)
        for examples, _ in own.values()
        for example in examples
    }

    def merge(name: str) -> Examples:
        return Examples(
            example
            for index, own in enumerate(checked)
            if name in own
            for example in own[name][0]
            if last.get(example.source.path, 0) == index
        )

    return merge("train"), merge("val")


def hold_out(examples: Examples, share: float, seed: int) -> np.ndarray:
    """Choose whole families of clips, since a forgery shares most of its frames with its source."""
    record = np.dtype([("names", "u8", 2), ("is_fake", bool)])
    labels = (example.label for example in examples)
    clips = np.fromiter(
        (((_hash(x.file), _hash(x.original or x.file)), x.is_fake) for x in labels), record
    )
    names, ends = np.unique(clips["names"].T.ravel(), return_inverse=True)
    files, originals = ends.reshape(2, -1)
    links = coo_array((np.ones(len(clips), bool), (files, originals)), (len(names), len(names)))
    families = connected_components(links, directed=False)[1][files]
    forged = np.unique(families[clips["is_fake"]])
    rng, chosen = np.random.default_rng(seed), []
    for alike in (forged, np.setdiff1d(families, forged)):
        n_chosen = min(max(1, round(share * len(alike))), len(alike) - 1)
        chosen.append(rng.permutation(alike)[:n_chosen])
    return np.isin(families, np.concatenate(chosen))


def _hash(name: str) -> int:
    return int.from_bytes(blake2b(ascii(name).encode(), digest_size=8).digest())
