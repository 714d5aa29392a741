"""Write a run's folder, and sum the run up."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from itertools import islice
from typing import Any, Literal

from upath import UPath

from erf_tfd.errors import UsageError
from erf_tfd.outputs.folder import RUN_FILE, replace_files
from erf_tfd.outputs.submission import (
    SUBMISSION_FILE,
    Prediction,
    SubmissionFormat,
    find_obstacle,
    own_format,
    pack,
)
from erf_tfd.outputs.tables import (
    RESULTS_CSV,
    RESULTS_FILE,
    SEGMENTS_FILE,
    SKIPPED_FILE,
    Outcome,
    as_csv,
    as_parquet,
    most_suspicious,
    results_table,
    segments_table,
    skipped_table,
)
from erf_tfd.report.page import REPORT_FILE, render
from erf_tfd.result import Result, Segment, Verdict
from erf_tfd.storage import printable

N_LISTED = 5

SubmissionChoice = SubmissionFormat | Literal["none"]


@dataclass(frozen=True)
class Counts:
    videos: int
    extracted: int
    cached: int
    failed: int
    removed: int = 0
    """Videos that keep an earlier run's result. They are not among `videos`."""
    skipped: int = 0
    """Files in the input folders that were not taken for videos."""

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], n_skipped: int = 0) -> "Counts":
        present = [outcome for outcome in outcomes if not outcome.removed]
        failed = sum(outcome.error is not None for outcome in present)
        extracted = sum(outcome.extracted for outcome in present)
        cached, removed = len(present) - extracted - failed, len(outcomes) - len(present)
        return cls(len(present), extracted, cached, failed, removed, n_skipped)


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
    skipped: dict[str, str] = field(default_factory=dict)
    """The first few files that were skipped, each with the reason."""

    @classmethod
    def of(
        cls, outcomes: Sequence[Outcome], skipped: Mapping[UPath, str], **rest: Any
    ) -> "Summary":
        failures = ((o.video.name, o.error) for o in outcomes if o.error and not o.removed)
        reasons = {printable(path): why for path, why in islice(skipped.items(), N_LISTED)}
        counts = Counts.of(outcomes, len(skipped))
        return cls(counts, dict(islice(failures, N_LISTED)), skipped=reasons, **rest)


def write_run(
    out: UPath,
    outcomes: Sequence[Outcome],
    description: Mapping[str, Any],
    submission: SubmissionChoice | None,
    probabilities_file: str,
    unlisted: Sequence[Outcome] = (),
    skipped: Mapping[UPath, str] | None = None,
) -> Summary:
    """`description` opens `run.json`, and tells the report of the model and the inputs.

    `unlisted` are of videos that are no longer inputs. They go last, and not into the submission.
    """
    rows, skipped, model_id = [*outcomes, *unlisted], skipped or {}, description["model_id"]
    results = results_table(rows, model_id)
    contents = {
        RESULTS_FILE: as_parquet(results),
        RESULTS_CSV: as_csv(results),
        SEGMENTS_FILE: as_parquet(segments_table(rows)),
    }
    if skipped:
        contents[SKIPPED_FILE] = as_csv(skipped_table(skipped))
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
                key: Prediction.of(_result_under(model_id, o), chosen)
                for o, key in zip(outcomes, keys, strict=True)
            }
            contents[SUBMISSION_FILE] = pack(predictions, chosen, probabilities_file)
    counts = Counts.of(rows, len(skipped))
    run = {"format_version": 1, "erf_tfd_version": version("erf-tfd"), **description}
    run |= {
        "submission": chosen if SUBMISSION_FILE in contents else "none",
        "counts": asdict(counts),
    }
    contents[REPORT_FILE] = render(out, rows, run, predictions, skipped)
    replace_files(out, contents, run)
    if obstacle and submission:
        raise UsageError(f"the results are in {out}, but no {chosen} submission: {obstacle}")

    present = [outcome for outcome in outcomes if not outcome.removed]
    suspects = [
        Suspect(o.video.name, o.result.verdict, o.result.fake_probability or 0, o.result.segments)
        for o in most_suspicious(present, N_LISTED)
    ]
    return Summary.of(
        rows,
        skipped,
        verdicts={
            v: sum(o.result.verdict == v for o in present) for v in ("fake", "real", "unknown")
        },
        suspects=suspects,
        files=[*contents, RUN_FILE],
        skipped_submission=obstacle,
    )


def _result_under(model_id: str, outcome: Outcome) -> Result:
    """A missing video's result may be another model's, which a submission must not mix in."""
    is_of_another = outcome.removed and outcome.removed.model_id != model_id
    return Result() if is_of_another else outcome.result


def _submission_key(outcome: Outcome, format: SubmissionFormat) -> str:
    listed = outcome.video.listed_name
    return listed.rpartition("/")[2] if format == "ddl-av" else listed
