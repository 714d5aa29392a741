"""Write a run's folder, and sum the run up."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any, Literal

from upath import UPath

from erf_tfd.errors import UsageError
from erf_tfd.outputs.submission import (
    SUBMISSION_FILE,
    Prediction,
    SubmissionFormat,
    find_obstacle,
    own_format,
    pack,
)
from erf_tfd.outputs.tables import (
    Outcome,
    as_csv,
    as_parquet,
    most_suspicious,
    results_table,
    segments_table,
)
from erf_tfd.report.page import REPORT_FILE, render
from erf_tfd.result import Segment, Verdict
from erf_tfd.storage import remove, write_atomically

RUN_FILE = "run.json"
N_LISTED = 5

SubmissionChoice = SubmissionFormat | Literal["none"]


@dataclass(frozen=True)
class Counts:
    videos: int
    extracted: int
    cached: int
    failed: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Counts":
        failed = sum(outcome.error is not None for outcome in outcomes)
        extracted = sum(outcome.extracted for outcome in outcomes)
        return cls(len(outcomes), extracted, len(outcomes) - extracted - failed, failed)


@dataclass(frozen=True)
class Suspect:
    video: str
    verdict: Verdict
    fake_probability: float
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class Summary:
    counts: Counts
    failures: dict[str, str]
    """The first few videos that failed, each with its cause."""
    verdicts: dict[str, int] = field(default_factory=dict)
    suspects: list[Suspect] = field(default_factory=list)
    """The few most suspicious videos, flagged or not."""
    files: list[str] = field(default_factory=list)
    skipped_submission: str | None = None
    """Why the default format could not hold the videos' names."""
    n_unchanged: int = 0
    """The videos whose results are an earlier run's."""


def list_failures(outcomes: Sequence[Outcome]) -> dict[str, str]:
    return dict([(o.video.name, o.error) for o in outcomes if o.error][:N_LISTED])


def write_run(
    out: UPath,
    outcomes: Sequence[Outcome],
    description: Mapping[str, Any],
    submission: SubmissionChoice | None,
    probabilities_file: str,
) -> Summary:
    """`description` opens `run.json`, and tells the report of the model and the inputs."""
    results = results_table(outcomes, description["model_id"])
    contents = {
        "results.parquet": as_parquet(results),
        "results.csv": as_csv(results),
        "segments.parquet": as_parquet(segments_table(outcomes)),
    }
    obstacle, predictions = None, {}
    own = {own_format(outcome.video.layout) for outcome in outcomes}
    chosen = submission or ("av1m" if own == {"av1m"} else "ddl-av")
    if chosen != "none":
        keys = [_submission_key(outcome, chosen) for outcome in outcomes]
        obstacle = find_obstacle(
            [(o.video.name, key) for o, key in zip(outcomes, keys, strict=True)], chosen
        )
        if not obstacle:
            predictions = {
                key: Prediction.of(o.result, chosen) for o, key in zip(outcomes, keys, strict=True)
            }
            contents[SUBMISSION_FILE] = pack(predictions, chosen, probabilities_file)
    counts = Counts.of(outcomes)
    run = {"format_version": 1, "erf_tfd_version": version("erf-tfd"), **description}
    run |= {
        "submission": chosen if SUBMISSION_FILE in contents else "none",
        "counts": asdict(counts),
    }
    contents[REPORT_FILE] = render(out, outcomes, run, predictions)
    contents[RUN_FILE] = json.dumps(run, indent=1).encode() + b"\n"

    # All is ready before any file is replaced, and `run.json` goes last.
    if SUBMISSION_FILE not in contents:
        remove(out / SUBMISSION_FILE)  # An earlier run's would pass for this one's.
    for name, content in contents.items():
        write_atomically(out / name, content)
    if obstacle and submission:
        raise UsageError(f"the results are in {out}, but no {chosen} submission: {obstacle}")

    suspects = [
        Suspect(o.video.name, o.result.verdict, o.result.fake_probability or 0, o.result.segments)
        for o in most_suspicious(outcomes, N_LISTED)
    ]
    return Summary(
        counts,
        list_failures(outcomes),
        {v: sum(o.result.verdict == v for o in outcomes) for v in ("fake", "real", "unknown")},
        suspects,
        list(contents),
        obstacle,
    )


def _submission_key(outcome: Outcome, format: SubmissionFormat) -> str:
    listed = outcome.video.listed_name
    return listed.rpartition("/")[2] if format == "ddl-av" else listed
