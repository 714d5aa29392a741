"""The paper's three phases, and its comparison of sound alone, picture alone and both.

python benchmarks/ablation.py FORGED --cache DIR [--model DIR] [--also DATASET]... [--cratrans]

FORGED is a set from `erf-tfd forge`. Every row keeps the model's encoders, trains a network from
scratch on `train`, chooses its epoch and fits its decision on `val`, and is measured on `test`.
Each other data set adds a column of final scores. Run again, it goes on where it stopped.

`--cratrans` trains only two networks, with the model's own settings, with and without CRATrans. It
compares them on the clips that have both streams. `--paired` also trains on those alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import typer
from scoring import print_cells, print_header
from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES, Modality
from erf_tfd.core.features import count_frames
from erf_tfd.datasets.layouts import find_splits
from erf_tfd.evaluation.metrics import measure
from erf_tfd.evaluation.protocols import PROTOCOLS
from erf_tfd.model.batching import Excerpt, collate
from erf_tfd.model.checkpoint import Model, locate_model, new_model, read_model
from erf_tfd.model.network import OTHER
from erf_tfd.model.steps import Steps
from erf_tfd.model.targets import pad_segments, step_targets
from erf_tfd.runtime.hardware import choose_device
from erf_tfd.storage.paths import locate, prepare_folder
from erf_tfd.training.examples import Examples
from erf_tfd.training.label_checks import check_labels
from erf_tfd.training.log import MetricsLog
from erf_tfd.training.loop import Loop
from erf_tfd.training.network_stage import NetworkStage
from erf_tfd.training.reading import CacheReader
from erf_tfd.training.splits import Dataset, read_dataset
from erf_tfd.training.validation import ClipFindings, Validation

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
    val_clips: list[ClipFindings]
    test_clips: list[ClipFindings]
    others: list[list[ClipFindings]]

    def use_erf(self, erf: str) -> None:
        model = self.validation.model
        model.settings = model.settings.changed({"segments": {"erf": erf}})
        self.validation.fit(self.val_clips)


@dataclass(frozen=True)
class Experiment:
    start: Model
    dataset: Dataset
    test: Examples
    others: list[Examples]
    cache: UPath
    training: Changes

    def train(self, name: str, changes: Changes, heard: Sequence[Modality] = MODALITIES) -> Trained:
        model = new_model(self.start.settings.changed(changes | {"training": self.training}))
        for modality, encoder in model.encoders.items():
            encoder.load_state_dict(self.start.encoders[modality].state_dict())
            if model.settings.network.edges:  # The probe was trained with the encoder.
                probe = self.start.network.branches[modality].probe
                model.network.branches[modality].probe.load_state_dict(probe.state_dict())
        model.to(choose_device("auto"))
        dataset = self.dataset
        reader = CacheReader({m: model.encoders[m] for m in heard}, dataset.faults, self.cache)
        for examples in (dataset.training, dataset.validation, self.test, *self.others):
            reader.fill(examples, "Caching")
        examples, held_out, test = (
            clips.having(heard[0]) if len(heard) == 1 else clips
            for clips in (dataset.training, dataset.validation, self.test)
        )
        validation = Validation(model, held_out, reader, dataset.layout)
        stage = NetworkStage(model, examples, reader, validation)
        Loop(stage, model.settings.training, self.cache, MetricsLog(self.cache / name)).run()
        sets = (held_out, test, *(self.others if len(heard) > 1 else ()))
        val_clips, test_clips, *others = (replace(validation, examples=x).infer() for x in sets)
        return Trained(validation, val_clips, test_clips, others)


def length_class(clip: ClipFindings, model: Model) -> str:
    """By a fake's longest segment. A long one does not fit on the boundary map."""
    longest = np.diff(clip.label.fake_segments).max()
    if longest > 0.9 * max(features.end_seconds for features in clip.video.values()):
        return "whole"
    return (
        "long" if longest * FRAME_RATE_HZ > model.settings.network.boundary.n_durations else "short"
    )


def print_row(name: str, trained: Trained, erf: str, clips: Sequence[ClipFindings]) -> None:
    validation, model = trained.validation, trained.validation.model
    trained.use_erf(erf)
    figures = [validation.measure(clips)[figure] for figure in FIGURES]
    fakes = [clip for clip in clips if clip.label.is_fake]
    for length in LENGTHS:
        alike = [clip for clip in fakes if length_class(clip, model) == length]
        figures.append(validation.measure(alike)["localization"] if alike else None)
    if clips is trained.test_clips:
        figures += [validation.measure(other)["final"] for other in trained.others]
    print_cells(name, *figures)


def print_columns(title: str, others: Sequence[str] = ()) -> None:
    print_header(title, *FIGURES, *LENGTHS, *others)


def print_gain(name: str, before: Trained, after: Trained) -> None:
    """In the final score, with a 95% interval from resampling the clips."""
    labels, rng = [clip.label for clip in after.test_clips], np.random.default_rng(0)
    pair = [trained.validation.predict(trained.test_clips) for trained in (before, after)]
    gains = []
    for chosen in rng.integers(len(labels), size=(200, len(labels))):
        some = [[own[index] for index in chosen] for own in (*pair, labels)]
        old, new = (measure(own, some[2], PROTOCOLS["ddl-av"], 0.5)["final"] for own in some[:2])
        if old is not None:  # A small draw may hold only one class.
            gains.append(new - old)
    old, new = (own.validation.measure(own.test_clips)["final"] for own in (before, after))
    low, high = np.quantile(gains, (0.025, 0.975))
    print(f"{name} gains {new - old:+.3f} ({low:+.3f} to {high:+.3f})")


@torch.inference_mode()
def print_reconstruction(trained: Trained, paired: Examples) -> None:
    """If CRATrans used the other stream, turning that one round in time would raise its error."""
    model, errors = trained.validation.model, defaultdict(list)
    for example in paired:
        video = trained.validation.reader.read(example)
        features = collate([Excerpt(video, range(count_frames(video)))], model.encoders)
        for own, other in OTHER.items() if len(features) == len(MODALITIES) else ():
            turned = features | {other: Steps(*(x.flip(1) for x in features[other]))}
            in_step, out_of_step = (
                model.network.fuse(x).reconstruction_errors[own][0] for x in (features, turned)
            )
            spans = pad_segments([example.label.segments(own)], model.encoders[own].rate_hz)
            forged, known = step_targets(spans, len(in_step))[0] > 0.5, features[own].mask[0]
            forged = forged.to(known.device)
            errors[own, "genuine"] += in_step[known & ~forged].tolist()
            errors[own, "genuine, other stream reversed"] += out_of_step[known & ~forged].tolist()
            errors[own, "forged"] += in_step[known & forged].tolist()
    for (modality, steps), values in errors.items():
        print(f"CRATrans's error on {modality} steps, {steps}: {np.mean(values):.3f}")


def with_both_streams(examples: Examples) -> Examples:
    return examples.having("audio").having("visual")


def compare_cratrans(experiment: Experiment, others: Sequence[str]) -> None:
    print_columns(f"{len(experiment.test)} clips with both streams", others)
    pair = []
    for name, cratrans in {"without CRATrans": False, "with CRATrans": True}.items():
        trained = experiment.train(name.replace(" ", "-"), {"network": {"cratrans": cratrans}})
        print_row(name, trained, experiment.start.settings.segments.erf, trained.test_clips)
        pair.append(trained)
    print()
    print_gain("CRATrans", *pair)
    print_reconstruction(pair[1], experiment.test)


def compare_phases(experiment: Experiment, others: Sequence[str]) -> None:
    print_columns(f"{len(experiment.test)} clips", others)
    boundary = experiment.train("boundary", BOUNDARY_ONLY)
    print_row("1. boundary module only", boundary, "none", boundary.test_clips)
    head = experiment.train("head", WITHOUT_CRATRANS)
    print_row("with the head", head, "none", head.test_clips)
    both = experiment.train("both", PAPER)
    print_row("2. with CRATrans and the head", both, "none", both.test_clips)
    for erf in ("rule", "tree"):
        print_row(f"3. with ERF's {erf}", both, erf, both.test_clips)

    paired = with_both_streams(experiment.test)
    files = {example.label.file for example in paired}
    print_columns(f"{len(paired)} clips with both streams")
    for name, trained in {
        "sound alone": experiment.train("sound", PAPER, ["audio"]),
        "picture alone": experiment.train("picture", PAPER, ["visual"]),
        "both": both,
    }.items():
        print_row(name, trained, "tree", [c for c in trained.test_clips if c.label.file in files])

    print()
    both.use_erf("none")
    print_gain("The head", boundary, head)
    print_gain("CRATrans", head, both)
    print_reconstruction(both, paired)


def main(
    forged: str,
    cache: str = typer.Option(),
    model: str | None = None,
    also: list[str] | None = None,
    cratrans: bool = False,
    paired: bool = False,
    clips: int = typer.Option(1_000_000, help="The most of each split."),
    epochs: int = 4,
    seed: int = 0,
) -> None:
    start = read_model(locate_model(model))
    dataset = read_dataset(root := locate(forged), start.settings.training)
    roots = [locate(other) for other in also or ()]
    surveys = [
        check_labels(x) for x in (*find_splits(root, "test"), *(find_splits(r)[0] for r in roots))
    ]
    dataset.faults.report(fault for _, faults in surveys for fault in faults)
    test, *others = (examples for examples, _ in surveys)

    def choose(examples: Examples, both: bool) -> Examples:
        if not (chosen := with_both_streams(examples) if both else examples):
            raise typer.BadParameter(f"a split of {forged} has no clip with both streams")
        return chosen.at_most(clips, seed=0)

    training, validation = (choose(x, paired) for x in (dataset.training, dataset.validation))
    experiment = Experiment(
        start,
        replace(dataset, training=training, validation=validation),
        choose(test, paired or cratrans),
        others,
        prepare_folder(cache),
        {"epochs": epochs, "seed": seed, "kept_stream": None, "end_to_end": False},
    )
    (compare_cratrans if cratrans else compare_phases)(experiment, [x.name for x in roots])


if __name__ == "__main__":
    typer.run(main)
