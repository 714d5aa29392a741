"""A data set becomes clips to train on and clips to validate on."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from upath import UPath

from erf_tfd.datasets.layouts import KNOWN_ROOTS, Layout, find_splits
from erf_tfd.errors import UsageError
from erf_tfd.runtime.progress import console
from erf_tfd.settings.schema import TrainingSettings
from erf_tfd.training.examples import Examples
from erf_tfd.training.label_checks import Faults, check_labels


@dataclass(frozen=True)
class Dataset:
    training: Examples
    validation: Examples
    layout: Layout
    faults: Faults
    """For the clips that fail only once they are decoded."""


def read_dataset(root: UPath, settings: TrainingSettings, skip_faulty: bool = False) -> Dataset:
    splits = {split.name: split for split in find_splits(root)}
    if "train" not in splits:
        raise UsageError(f"{root} has no train split: name {KNOWN_ROOTS}")
    training, wrong = check_labels(splits["train"])
    validation, more = check_labels(splits["val"]) if "val" in splits else (Examples([]), [])
    faults = Faults(skip_faulty)
    faults.report(wrong + more)
    if not training:
        raise UsageError(f"the train split of {root} has no labelled clips")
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
    return Dataset(training, validation, splits["train"].layout, faults)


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
