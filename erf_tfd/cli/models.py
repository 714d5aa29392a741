"""The commands that make a model, and measure one."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from erf_tfd.cli.lifecycle import finish, require_paths, require_videos, start_up
from erf_tfd.cli.options import (
    Cache,
    Device,
    Face,
    Model,
    Out,
    Workers,
)
from erf_tfd.core.clock import Modality


def forge(
    genuine: Annotated[
        list[str], Argument(metavar="GENUINE...", help="Genuine videos, speech and portraits.")
    ],
    out: Out,
    clips: Annotated[int, Option(min=1, metavar="N", help="How many, in all splits.")] = 1000,
    pictures: Annotated[
        float, Option(min=0, max=1, metavar="SHARE", help="Of clips: those that have a picture.")
    ] = 0.45,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    workers: Workers = None,
    device: Device = "auto",
) -> None:
    """Make a labelled set of forgeries, in the DDL-AV layout.

    \b
    Example:
      erf-tfd forge recordings/ --out forged/ --clips 5000
    """
    require_paths(genuine)
    from erf_tfd.forge.dataset import forge_dataset
    from erf_tfd.storage.paths import locate

    inputs = [locate(given) for given in genuine]
    sizes = forge_dataset(inputs, locate(out), clips, seed, workers, pictures, device)
    print(f"{out} has {', '.join(f'{n} {split}' for split, n in sizes.items())} clips.")


def train(
    datasets: Annotated[
        list[str], Argument(metavar="DATASET...", help="Data sets' roots, or CSV files of labels.")
    ],
    out: Out,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="base or paper. [default: base]")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="DIR", help="A model to fine-tune, or the word shipped.")
    ] = None,
    keep: Annotated[
        Modality | None, Option(help="A stream of --model that stays as it is.")
    ] = None,
    epochs: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Of the network. [default: the preset's or model's]"),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="[default: the preset's or model's]")
    ] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="Changed settings, in TOML.")] = None,
    cache: Annotated[str | None, Option(metavar="URL", help="[default: DIR/cache]")] = None,
    device: Device = "auto",
    skip_faulty: Annotated[
        bool, Option("--skip-faulty", help="Leave out clips whose file or label is at fault.")
    ] = False,
) -> None:
    """Train a model on labelled data sets. Run again, it goes on where it stopped.

    \b
    Examples:
      erf-tfd train forged/ --out model/
      erf-tfd train forged/ labels.csv --out model/ --epochs 8 --seed 1
      erf-tfd train marks.csv --model shipped --out tuned/
    """
    require_paths(datasets)
    start_up()
    from erf_tfd import flows
    from erf_tfd.cli import printing

    roots: list[str | Path] = [*datasets]
    arguments = (roots, out, preset, model, config, cache, device, skip_faulty, keep, epochs, seed)
    if int(os.environ.get("RANK", 0)):  # Under torchrun, only the first process reports.
        flows.train.fn(*arguments)
        return
    metrics = flows.train(*arguments)
    print(f"The model is in {out}. On the clips that it was also chosen by:")
    printing.print_metrics(metrics)


def calibrate(
    genuine: Annotated[
        list[str], Argument(metavar="GENUINE...", help="Genuine videos like those to be scored.")
    ],
    out: Out,
    model: Model = None,
    false_alarms: Annotated[
        float, Option(metavar="RATE", help="The share of genuine videos that may be flagged.")
    ] = 0.01,
    fakes: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="Forgeries, to show what the threshold catches. Repeatable."),
    ] = None,
    cache: Cache = None,
    face: Face = "auto",
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Copy a model, with its threshold set on your own genuine footage.

    \b
    Example:
      erf-tfd calibrate our-archive/ --out model/ --false-alarms 0.01
    """
    require_videos([*genuine, *(fakes or ())])
    start_up()
    from erf_tfd import flows
    from erf_tfd.cli import printing

    done = flows.calibrate(
        [*genuine], out, model, false_alarms, cache, face, device, workers, [*(fakes or ())]
    )
    printing.print_threshold(done.threshold, done.former_threshold)
    printing.print_caught(done.caught)
    finish(done.summary, out)


def evaluate(
    predictions: Annotated[
        list[str], Argument(help="Runs' folders, submission zips, or folders with their two files.")
    ],
    labels: Annotated[str, Option(metavar="DATASET", help="A data set's root or label file.")],
    protocol: Annotated[
        Literal["ddl-av", "av1m", "lav-df"] | None,
        Option(help="[default: the data set's own]"),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="For accuracy to F1. [default: the run's, or 0.5]"),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also by modality, length or a label's column. Repeatable."),
    ] = None,
    split: Annotated[
        str | None,
        Option(metavar="NAME", help="One split of the labels. [default: those predicted]"),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure predictions against labels: AUC, AP, AR and the final score.

    Given a run's folder, it adds the curves and the true segments to the report. Several
    runs stand side by side, with the 95% interval of each one's difference from the first.

    \b
    Examples:
      erf-tfd evaluate results/ --labels forged/ --by modality
      erf-tfd evaluate submission.zip --labels val_metadata.json --json
      erf-tfd evaluate before/ after/ --labels forged/ --split test
    """
    require_paths([*predictions, labels])
    from erf_tfd.cli import printing
    from erf_tfd.evaluation.evaluate import compare
    from erf_tfd.storage.paths import locate

    runs = {given: locate(given) for given in predictions}
    found = compare(runs, locate(labels), protocol, threshold, by or (), split)
    metrics = found.runs[predictions[0]]
    if as_json:
        print(json.dumps(asdict(found) if found.differences else metrics))
    elif found.differences:
        printing.print_comparison(found)
    else:
        printing.print_metrics(metrics)
