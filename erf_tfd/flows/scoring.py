"""The main job: inputs to results and a submission."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from erf_tfd.datasets.inputs import list_videos
from erf_tfd.flows.definition import flow
from erf_tfd.hardware import DeviceChoice
from erf_tfd.media.source import FaceMode
from erf_tfd.outputs.exports import Export, without_exports, write_exports
from erf_tfd.outputs.journal import Journal
from erf_tfd.outputs.run import SubmissionChoice, Summary, write_run
from erf_tfd.outputs.submission import PROBABILITIES_FILE, check_probabilities_file
from erf_tfd.progress import progress
from erf_tfd.report.thumbnails import add_thumbnails
from erf_tfd.storage import locate, prepare_cache, prepare_folder
from erf_tfd.tasks.artifacts import publish
from erf_tfd.tasks.shards import run_shards
from erf_tfd.tasks.stages import writing_task
from erf_tfd.tasks.worker import Job, ModelChoice


@flow
def score(
    inputs: list[str | Path],
    out: str | Path,
    model: str | Path | None = None,
    cache: str | Path | None = None,
    split: str | None = None,
    submission: SubmissionChoice | None = None,
    prediction_file: str = PROBABILITIES_FILE,
    face: FaceMode = "auto",
    threshold: float | None = None,
    device: DeviceChoice = "auto",
    workers: int | None = None,
    dask: str | None = None,
    retry_failed: bool = False,
    export: list[Export] | None = None,
) -> Summary:
    """Score the videos that are new to `out`, and write the results of all of them there."""
    started = time.perf_counter()
    check_probabilities_file(prediction_file)
    with progress("Listing the videos", None, quiet_if_brief=True):
        videos = without_exports(list_videos(inputs, split, face), locate(out))
    choice = ModelChoice(model, device, threshold)
    detector, folder = choice.load(bool(dask)), prepare_folder(out)
    journal = Journal(folder, model_id := detector.model.identify())
    job = Job(choice, model_id, prepare_cache(cache, folder), journal=journal)

    known = journal.read(videos)
    waiting = {
        index: replace(video, lost_a_decoder=bool(outcome and outcome.retry == "decoder lost"))
        for index, (video, outcome) in enumerate(zip(videos, known, strict=True))
        if not outcome or outcome.retry or (outcome.error and retry_failed)
    }
    scored, seconds = run_shards(list(waiting.values()), job, detector, workers, dask)
    for index, outcome in zip(waiting, scored, strict=True):
        known[index] = outcome
    outcomes = add_thumbnails([outcome for outcome in known if outcome], workers)

    description = {
        "model_id": model_id,
        "model": str(choice.location or "shipped"),
        "shipped_weights": detector.model.has_shipped_weights(),
        "threshold": detector.model.decision.threshold,
        "inputs": [str(locate(given)) for given in inputs],
        "split": split,
        "face": face,
        "cache": job.cache and str(job.cache),
        "device": "dask" if dask else str(detector.model.visual.device),
        "settings": detector.model.settings.model_dump(mode="json", exclude={"training"}),
        "seconds": seconds | {"elapsed": time.perf_counter() - started},
        "scored": len(scored),
    }
    with progress("Writing the results", None, quiet_if_brief=True):
        summary = writing_task(
            partial(write_run, folder, outcomes, description, submission, prediction_file)
        )
    exported = write_exports(folder, outcomes, export or (), workers)
    publish(outcomes)
    journal.close(outcomes)
    return replace(summary, files=summary.files + exported, n_unchanged=len(videos) - len(scored))
