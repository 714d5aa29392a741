"""The commands that take videos through the model."""

from typing import Annotated

from typer import Option

from erf_tfd.cli.lifecycle import finish, require_paths, require_videos, start_up
from erf_tfd.cli.options import (
    Cache,
    Dask,
    Device,
    Exports,
    Face,
    Inputs,
    Models,
    Out,
    Split,
    Submission,
    Threshold,
    Workers,
    export_names,
)

DropRemoved = Annotated[
    bool,
    Option("--drop-removed", help="Delete the results of videos that are no longer inputs."),
]


def score(
    inputs: Inputs,
    out: Out,
    model: Models = None,
    cache: Cache = None,
    split: Split = None,
    submission: Annotated[
        Submission | None,
        Option(help="Its format. [default: the data set's own format, else ddl-av]"),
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
    export: Exports = None,
    drop_removed: DropRemoved = False,
) -> None:
    """Score videos, and write a report, tables and a submission. A rerun scores only new files.

    \b
    Examples:
      erf-tfd score interview.mp4 --out results/
      erf-tfd score videos/ --out results/ --export vtt --export wav
      erf-tfd score s3://bucket/new --out s3://bucket/results
    """
    require_videos(inputs)
    start_up()
    from erf_tfd import flows

    summary = flows.score(
        [*inputs],
        out,
        model=[*(model or ())],
        cache=cache,
        split=split,
        submission=submission,
        prediction_file=prediction_file,
        face=face,
        threshold=threshold,
        device=device,
        workers=workers,
        dask=dask,
        retry_failed=retry_failed,
        export=export_names(export),
        drop_removed=drop_removed,
    )
    finish(summary, out)


def schedule(
    inputs: Inputs,
    out: Out,
    cron: Annotated[str, Option(metavar="EXPRESSION", help="When to score.")],
    timezone: Annotated[str, Option(metavar="NAME", help="Such as Europe/Paris.")] = "UTC",
    model: Models = None,
    cache: Cache = None,
    split: Split = None,
    submission: Submission = "none",
    face: Face = "auto",
    threshold: Threshold = None,
    device: Device = "auto",
    workers: Workers = None,
    dask: Dask = None,
    export: Exports = None,
    drop_removed: DropRemoved = False,
) -> None:
    """Score what is new at set times, through the Prefect server at PREFECT_API_URL.

    \b
    Example:
      erf-tfd schedule s3://bucket/new --out results/ --cron '0 2 * * *'
    """
    require_paths(inputs)
    from erf_tfd import flows

    flows.schedule(
        inputs,
        out,
        cron,
        timezone,
        model=[*(model or ())],
        cache=cache,
        split=split,
        submission=submission,
        face=face,
        threshold=threshold,
        device=device,
        workers=workers,
        dask=dask,
        export=export_names(export),
        drop_removed=drop_removed,
    )


def extract(
    inputs: Inputs,
    cache: Annotated[str, Option(metavar="URL", help="The feature cache to fill.")],
    model: Models = None,
    split: Split = None,
    face: Face = "auto",
    device: Device = "auto",
    workers: Workers = None,
    dask: Dask = None,
) -> None:
    """Cache videos' features, without scoring them.

    \b
    Example:
      erf-tfd extract videos/ --cache features/
    """
    require_videos(inputs)
    start_up()
    from erf_tfd import flows

    summary = flows.extract([*inputs], cache, [*(model or ())], split, face, device, workers, dask)
    finish(summary, cache)
