"""Write a run's folder: the tables, the submission, the report and `run.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from upath import UPath

from erf_tfd.errors import UsageError
from erf_tfd.outputs.folder import REPORT_FILE, RUN_FILE, replace_files
from erf_tfd.outputs.submission import (
    SUBMISSION_FILE,
    Prediction,
    SubmissionFormat,
    find_obstacle,
    own_format,
    pack,
)
from erf_tfd.outputs.summary import (
    N_LISTED,
    Counts,
    News,
    RunRecord,
    SubmissionChoice,
    Summary,
    Suspect,
)
from erf_tfd.outputs.tables import (
    RESULTS_CSV,
    RESULTS_FILE,
    RESULTS_JSONL,
    SEGMENTS_CSV,
    SEGMENTS_FILE,
    SKIPPED_FILE,
    Outcome,
    as_csv,
    as_jsonl,
    as_parquet,
    most_suspicious,
    results_table,
    segments_table,
    skipped_table,
)
from erf_tfd.report.page import render
from erf_tfd.result import Result


def write_run(
    out: UPath,
    outcomes: Sequence[Outcome],
    run: RunRecord,
    submission: SubmissionChoice | None,
    probabilities_file: str,
    unlisted: Sequence[Outcome] = (),
    skipped: Mapping[UPath, str] | None = None,
    with_jsonl: bool = False,
) -> Summary:
    """Write the files, and sum the run up. It fills in the record's submission and counts.

    `unlisted` are of videos that are no longer inputs. They go last, and not into the submission.
    """
    rows, skipped, model_id = [*outcomes, *unlisted], skipped or {}, run.model_id
    results = results_table(rows, model_id)
    contents = {
        RESULTS_FILE: as_parquet(results),
        RESULTS_CSV: as_csv(results),
        SEGMENTS_FILE: as_parquet(segments := segments_table(rows)),
        SEGMENTS_CSV: as_csv(segments),
    }
    if with_jsonl:
        contents[RESULTS_JSONL] = as_jsonl(results, rows)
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
    submitted: SubmissionChoice = chosen if SUBMISSION_FILE in contents else "none"
    run = replace(run, submission=submitted, counts=Counts.of(rows, len(skipped)))
    contents[REPORT_FILE] = render(out, rows, run, predictions, skipped)
    replace_files(out, contents, run)
    if obstacle and submission:
        raise UsageError(f"the results are in {out}, but no {chosen} submission: {obstacle}")

    present = [outcome for outcome in outcomes if not outcome.removed]
    originals = results["duplicate_of"].to_pylist()
    distinct = [o for o, name in zip(rows, originals, strict=True) if not (o.removed or name)]
    suspects = [
        Suspect(o.video.name, o.result.verdict, o.result.fake_probability or 0, o.result.segments)
        for o in most_suspicious(distinct, N_LISTED)
    ]
    return Summary.of(
        rows,
        skipped,
        verdicts={
            v: sum(o.result.verdict == v for o in present) for v in ("fake", "real", "unknown")
        },
        suspects=suspects,
        news=News.of(rows, originals),
        files=[*contents, RUN_FILE],
        skipped_submission=obstacle,
    )


def _result_under(model_id: str, outcome: Outcome) -> Result:
    """Return the result, or an empty one if it is another model's, which must not be submitted."""
    is_of_another = outcome.removed and outcome.removed.model_id != model_id
    return Result() if is_of_another else outcome.result


def _submission_key(outcome: Outcome, format: SubmissionFormat) -> str:
    listed = outcome.video.listed_name
    return listed.rpartition("/")[2] if format == "ddl-av" else listed
