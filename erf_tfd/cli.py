"""The command line: arguments and exit codes. Each command imports only what it needs."""

import json
import os
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from erf_tfd.errors import ErfTfdError, UsageError

if TYPE_CHECKING:
    from erf_tfd.outputs.run import Summary

EXIT_ERROR, EXIT_WRONG_CALL, EXIT_SOME_FAILED = 1, 2, 3

app = typer.Typer(
    help="Find whether and where a video's sound or picture was forged.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cache_app = typer.Typer(help="Look after a feature cache.", no_args_is_help=True)
app.add_typer(cache_app, name="cache")

Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT...", help="Files, folders, a data set's root, or a text or CSV list."),
]
Out = Annotated[str, Option(metavar="DIR", help="The folder to write.")]
Model = Annotated[
    str | None, Option(metavar="DIR", help="A model folder. [default: the shipped model]")
]
Cache = Annotated[
    str | None, Option(metavar="URL", help="The feature cache, or none. [default: DIR/cache]")
]
Split = Annotated[
    str | None, Option(metavar="NAME", help="One split of a data set. [default: all]")
]
Face = Annotated[
    Literal["auto", "whole", "track"],
    Option(help="Use whole frames, or follow the main face. auto uses face crops whole."),
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto takes a GPU if there is one.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="[default: one for each core]")]
Dask = Annotated[
    str | None, Option(metavar="ADDRESS", help="Do the work on this Dask scheduler's cluster.")
]
Submission = Literal["ddl-av", "av1m", "none"]
CacheUrl = Annotated[str, Argument(metavar="URL", help="The feature cache.")]
Threshold = Annotated[
    float | None,
    Option(min=0, max=1, metavar="P", help="A video is fake above this. [default: the model's]"),
]


@app.command(epilog="Example: erf-tfd score videos/ --out results/")
def score(
    inputs: Inputs,
    out: Out,
    model: Model = None,
    cache: Cache = None,
    split: Split = None,
    submission: Annotated[
        Submission | None, Option(help="[default: the data set's own format, else ddl-av]")
    ] = None,
    prediction_file: Annotated[
        str, Option(metavar="NAME", help="The name of the submission's text file.")
    ] = "prediction.txt",
    face: Face = "auto",
    threshold: Threshold = None,
    device: Device = "auto",
    workers: Workers = None,
    dask: Dask = None,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Try again the videos that were unreadable before.")
    ] = False,
) -> None:
    """Score videos, and write a results table and a submission. Run again, it does what is new."""
    _require_videos(inputs)
    from erf_tfd import flows

    summary = flows.score(
        [*inputs],
        out,
        model,
        cache,
        split,
        submission,
        prediction_file,
        face,
        threshold,
        device,
        workers,
        dask,
        retry_failed,
    )
    _finish(summary, out)


@app.command(epilog="Example: erf-tfd schedule s3://bucket/new --out results/ --cron '0 2 * * *'")
def schedule(
    inputs: Inputs,
    out: Out,
    cron: Annotated[str, Option(metavar="EXPRESSION", help="When to score.")],
    timezone: Annotated[str, Option(metavar="NAME", help="Such as Europe/Paris.")] = "UTC",
    model: Model = None,
    cache: Cache = None,
    split: Split = None,
    submission: Submission = "none",
    face: Face = "auto",
    threshold: Threshold = None,
    device: Device = "auto",
    workers: Workers = None,
    dask: Dask = None,
) -> None:
    """Score what is new at set times, through the Prefect server at PREFECT_API_URL."""
    _require(inputs)
    from erf_tfd import flows

    flows.schedule(
        inputs,
        out,
        cron,
        timezone,
        model=model,
        cache=cache,
        split=split,
        submission=submission,
        face=face,
        threshold=threshold,
        device=device,
        workers=workers,
        dask=dask,
    )


@app.command(epilog="Example: erf-tfd extract videos/ --cache features/")
def extract(
    inputs: Inputs,
    cache: Annotated[str, Option(metavar="URL", help="The feature cache to fill.")],
    model: Model = None,
    split: Split = None,
    face: Face = "auto",
    device: Device = "auto",
    workers: Workers = None,
    dask: Dask = None,
) -> None:
    """Cache videos' features, without scoring them."""
    _require_videos(inputs)
    from erf_tfd import flows

    summary = flows.extract([*inputs], cache, model, split, face, device, workers, dask)
    _finish(summary, cache)


@app.command(epilog="Example: erf-tfd train forged/ --out model/")
def train(
    dataset: Annotated[str, Argument(help="A data set's root, or a CSV file of labels.")],
    out: Out,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="base or paper. [default: base]")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="DIR", help="A model to fine-tune, or the word shipped.")
    ] = None,
    config: Annotated[str | None, Option(metavar="FILE", help="Changed settings, in TOML.")] = None,
    cache: Annotated[str | None, Option(metavar="URL", help="[default: DIR/cache]")] = None,
    device: Device = "auto",
    skip_faulty: Annotated[
        bool, Option("--skip-faulty", help="Leave out clips whose file or label is at fault.")
    ] = False,
) -> None:
    """Train a model on a labelled data set. Run again, it goes on where it stopped."""
    _require([dataset])
    from erf_tfd import flows, terminal

    arguments = (dataset, out, preset, model, config, cache, device, skip_faulty)
    if int(os.environ.get("RANK", 0)):  # Under torchrun, only the first process reports.
        flows.train.fn(*arguments)
        return
    metrics = flows.train(*arguments)
    print(f"The model is in {out}. On the validation clips, which also chose its epoch:")
    terminal.print_metrics(metrics)


@app.command(epilog="Example: erf-tfd evaluate results/ --labels forged/")
def evaluate(
    predictions: Annotated[
        str, Argument(help="A run's folder, a submission zip, or a folder with its two files.")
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
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure predictions against labels: AUC, AP, AR and the final score."""
    _require([predictions, labels])
    from erf_tfd import terminal
    from erf_tfd.evaluation.evaluate import evaluate
    from erf_tfd.storage import locate

    metrics = evaluate(locate(predictions), locate(labels), protocol, threshold, by or ())
    if as_json:
        print(json.dumps(metrics))
    else:
        terminal.print_metrics(metrics)


@app.command(epilog="Example: erf-tfd calibrate our-archive/ --out model/ --false-alarms 0.01")
def calibrate(
    genuine: Annotated[
        list[str], Argument(metavar="GENUINE...", help="Genuine videos like those to be scored.")
    ],
    out: Out,
    model: Model = None,
    false_alarms: Annotated[
        float, Option(metavar="RATE", help="The share of genuine videos that may be flagged.")
    ] = 0.01,
    cache: Cache = None,
    face: Face = "auto",
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Copy a model, with its threshold set on your own genuine footage."""
    _require_videos(genuine)
    from erf_tfd import flows, terminal

    done = flows.calibrate([*genuine], out, model, false_alarms, cache, face, device, workers)
    terminal.print_threshold(done.threshold, done.former_threshold)
    _finish(done.summary, out)


@app.command(epilog="Example: erf-tfd forge recordings/ --out forged/ --clips 5000")
def forge(
    genuine: Annotated[
        list[str], Argument(metavar="GENUINE...", help="Genuine videos, speech and portraits.")
    ],
    out: Out,
    clips: Annotated[int, Option(min=1, metavar="N", help="How many, in all splits.")] = 1000,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    workers: Workers = None,
) -> None:
    """Make a labelled set of forgeries, in the DDL-AV layout."""
    _require(genuine)
    from erf_tfd.forge.dataset import forge_dataset
    from erf_tfd.storage import locate

    sizes = forge_dataset([locate(given) for given in genuine], locate(out), clips, seed, workers)
    print(f"{out} has {', '.join(f'{n} {split}' for split, n in sizes.items())} clips.")


@cache_app.command()
def info(url: CacheUrl) -> None:
    """Count each encoder's videos, bytes and orphans."""
    from erf_tfd import terminal
    from erf_tfd.feature_cache.upkeep import inspect
    from erf_tfd.storage import locate_existing

    terminal.print_cache(inspect(locate_existing(url)))


@cache_app.command(epilog="Example: erf-tfd cache prune results/cache --yes")
def prune(
    url: CacheUrl,
    only_for: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Also prune what no such model (or shipped) uses. Repeatable."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Go ahead, and do not only list.")] = False,
) -> None:
    """List, or delete, damaged shards and the features of videos that have changed or gone."""
    from erf_tfd import terminal
    from erf_tfd.feature_cache.upkeep import inspect
    from erf_tfd.storage import locate_existing

    root, in_use = locate_existing(url), None
    if only_for:
        from erf_tfd.detector import load_model

        in_use = {name for m in only_for for name in load_model(m, device="cpu").cache_folders()}
    wastes = [waste for folder in inspect(root, in_use) for waste in folder.waste]
    for waste in wastes if yes else ():
        waste.remove()
    terminal.print_waste(wastes, yes)


def _finish(summary: "Summary", folder: str) -> None:
    from erf_tfd.terminal import print_summary

    print_summary(summary, folder)
    raise typer.Exit(EXIT_SOME_FAILED if summary.counts.failed else 0)


def _require(locations: list[str]) -> None:
    """A mistyped path should not wait for torch and for Prefect's server."""
    from erf_tfd.storage import locate_existing

    for location in locations:
        locate_existing(location)


def _require_videos(inputs: list[str]) -> None:
    from erf_tfd.datasets.inputs import locate_input

    for location in inputs:
        locate_input(location)


def main() -> None:
    # Errors are reported here, in one line. A Prefect server still gets the whole log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        app()
    except Exception as error:
        from erf_tfd.storage import STORAGE_ERRORS

        if not isinstance(error, (ErfTfdError, *STORAGE_ERRORS)):
            raise
        print(f"erf-tfd: {error}", file=sys.stderr)
        sys.exit(EXIT_WRONG_CALL if isinstance(error, UsageError) else EXIT_ERROR)
