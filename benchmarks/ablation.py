"""The paper's three phases, and its comparison of sound alone, picture alone and both.

python benchmarks/ablation.py FORGED --cache DIR

FORGED is a set from `erf-tfd forge`. Every row keeps the shipped encoders, trains a network from
scratch on `train`, chooses its epoch and fits its decision on `val`, and is measured on `test`.
Run again, it goes on where it stopped.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import typer
from upath import UPath

from erf_tfd.clock import FRAME_RATE_HZ, MODALITIES, Modality
from erf_tfd.datasets.layouts import find_splits
from erf_tfd.model.checkpoint import SHIPPED_MODEL, Model, new_model, read_model
from erf_tfd.storage import locate, prepare_folder
from erf_tfd.training.examples import Examples
from erf_tfd.training.log import MetricsLog
from erf_tfd.training.loop import Loop
from erf_tfd.training.network import NetworkStage
from erf_tfd.training.reading import CacheReader
from erf_tfd.training.splits import Dataset, read_dataset
from erf_tfd.training.survey import survey
from erf_tfd.training.validation import Examined, Validation

Changes = dict[str, Any]

PAPER: Changes = {"network": {"edges": False}, "segments": {"erf": "none"}}
BOUNDARY_ONLY: Changes = {
    "network": {"cratrans": False, "head": False, "edges": False},
    "segments": {"erf": "none", "sources": dict.fromkeys(MODALITIES, ("boundary",))},
}
WITHOUT_CRATRANS: Changes = PAPER | {"network": {"cratrans": False, "edges": False}}
FIGURES = ("auc", "ap@0.5", "ap@0.95", "ar@5", "final")
LENGTHS = ("short", "long", "whole")


@dataclass(frozen=True)
class Trained:
    validation: Validation
    val_clips: list[Examined]
    test_clips: list[Examined]


@dataclass(frozen=True)
class Experiment:
    dataset: Dataset
    test: Examples
    cache: UPath
    epochs: int

    def train(self, name: str, changes: Changes, heard: Sequence[Modality] = MODALITIES) -> Trained:
        shipped = read_model(SHIPPED_MODEL)
        model = new_model(shipped.settings.changed(changes | {"training": {"epochs": self.epochs}}))
        for modality, encoder in model.encoders.items():
            encoder.load_state_dict(shipped.encoders[modality].state_dict())
        dataset = self.dataset
        reader = CacheReader({m: model.encoders[m] for m in heard}, dataset.faults, self.cache)
        for examples in (dataset.training, dataset.validation, self.test):
            reader.fill(examples, "Caching")
        examples = dataset.training.having(heard[0]) if len(heard) == 1 else dataset.training
        validation = Validation(model, dataset.validation, reader, dataset.layout)
        stage = NetworkStage(model, examples, reader, validation)
        Loop(stage, model.settings.training, self.cache, MetricsLog(self.cache / name)).run()
        test = replace(validation, examples=self.test)
        return Trained(validation, validation.examine(), test.examine())


def length_class(clip: Examined, model: Model) -> str:
    """By a fake's longest segment. A long one does not fit on the boundary map."""
    longest = np.diff(clip.label.fake_segments).max()
    if longest > 0.9 * max(features.end_seconds for features in clip.video.values()):
        return "whole"
    return (
        "long" if longest * FRAME_RATE_HZ > model.settings.network.boundary.n_durations else "short"
    )


def print_row(name: str, trained: Trained, erf: str, clips: Sequence[Examined]) -> None:
    validation, model = trained.validation, trained.validation.model
    model.settings = model.settings.changed({"segments": {"erf": erf}})
    validation.fit(trained.val_clips)
    figures = [validation.measure(clips)[figure] for figure in FIGURES]
    fakes = [clip for clip in clips if clip.label.is_fake]
    for length in LENGTHS:
        alike = [clip for clip in fakes if length_class(clip, model) == length]
        figures.append(validation.measure(alike)["localization"] if alike else None)
    cells = ("none" if figure is None else f"{figure:.3f}" for figure in figures)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_header(title: str) -> None:
    columns = (title, *FIGURES, *LENGTHS)
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def main(forged: str, cache: str = typer.Option(), epochs: int = 4) -> None:
    root = locate(forged)
    dataset = read_dataset(root, read_model(SHIPPED_MODEL).settings.training)
    test, faults = survey(find_splits(root, "test")[0])
    dataset.faults.report(faults)
    experiment = Experiment(dataset, test, prepare_folder(cache), epochs)

    print_header(f"{len(test)} clips")
    boundary = experiment.train("boundary", BOUNDARY_ONLY)
    print_row("1. boundary module only", boundary, "none", boundary.test_clips)
    head = experiment.train("head", WITHOUT_CRATRANS)
    print_row("with the head", head, "none", head.test_clips)
    both = experiment.train("both", PAPER)
    print_row("2. with CRATrans and the head", both, "none", both.test_clips)
    for erf in ("rule", "tree"):
        print_row(f"3. with ERF's {erf}", both, erf, both.test_clips)

    paired = {example.label.file for example in test if example.modalities == MODALITIES}
    print_header(f"{len(paired)} clips with both streams")
    for name, trained in {
        "sound alone": experiment.train("sound", PAPER, ["audio"]),
        "picture alone": experiment.train("picture", PAPER, ["visual"]),
        "both": both,
    }.items():
        print_row(name, trained, "tree", [c for c in trained.test_clips if c.label.file in paired])


if __name__ == "__main__":
    typer.run(main)
