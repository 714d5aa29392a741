"""The main job: inputs to results and a submission."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from erf_tfd.datasets.inputs import Video, list_videos, locate_input
from erf_tfd.datasets.sifting import Sifter
from erf_tfd.flows.definition import flow
from erf_tfd.hardware import DeviceChoice
from erf_tfd.locking import lock_folder
from erf_tfd.media.source import FaceMode
from erf_tfd.outputs.exports import Export, require_own_exports, write_exports
from erf_tfd.outputs.folder import finish_replacing, require_own_files
from erf_tfd.outputs.history import History
from erf_tfd.outputs.journal import Journal, read_reasons, write_reasons
from erf_tfd.outputs.own_files import own_files
from erf_tfd.outputs.run import SubmissionChoice, Summary, write_run
from erf_tfd.outputs.submission import PROBABILITIES_FILE, check_probabilities_file
from erf_tfd.outputs.tables import Outcome
from erf_tfd.progress import progress
from erf_tfd.report.thumbnails import add_thumbnails
from erf_tfd.storage import locate_cache, prepare_cache, prepare_folder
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
    drop_removed: bool = False,
) -> Summary:
    """Score the videos that are new to `out`, and write the results of all of them there."""
    started = time.perf_counter()
    check_probabilities_file(prediction_file)
    places = [str(locate_input(given)) for given in inputs]
    with lock_folder(folder := prepare_folder(out)) as confirm_lock:
        require_own_files(folder)
        require_own_exports(folder)
        finish_replacing(folder)
        sifter = Sifter(own_files(folder, locate_cache(cache, folder)), read_reasons(folder))
        with progress("Listing the videos", None, quiet_if_brief=True):
            videos = list_videos(inputs, split, face, sifter)
        if sifter.reasons != sifter.earlier:
            write_reasons(folder, sifter.reasons)
        choice = ModelChoice(model, device, threshold)
        detector = choice.load(bool(dask))
        history = History(journal := Journal(folder, model_id := detector.model.identify()))
        job = Job(choice, model_id, prepare_cache(cache, folder), journal=journal)

        known = history.recall(videos, job.cache, not drop_removed)
        waiting = {i: video for i, x in enumerate(known) if (video := _to_score(x, retry_failed))}
        scored, seconds = run_shards(list(waiting.values()), job, detector, workers, dask)
        for index, outcome in zip(waiting, scored, strict=True):
            known[index] = outcome
        outcomes = add_thumbnails([x for x in known if isinstance(x, Outcome)], workers)
        unlisted = [] if drop_removed else history.unlisted(outcomes)

        description = {
            "model_id": model_id,
            "model": str(choice.location or "shipped"),
            "shipped_weights": detector.model.has_shipped_weights(),
            "threshold": detector.model.decision.threshold,
            "inputs": places,
            "split": split,
            "face": face,
            "cache": job.cache and str(job.cache),
            "device": "dask" if dask else str(detector.model.visual.device),
            "settings": detector.model.settings.model_dump(mode="json", exclude={"training"}),
            "seconds": seconds | {"elapsed": time.perf_counter() - started},
            "scored": len(scored),
        }
        confirm_lock()
        write = partial(write_run, folder, outcomes, description, submission, prediction_file)
        with progress("Writing the results", None, quiet_if_brief=True):
            summary = writing_task(partial(write, unlisted, sifter.skipped))
        exported = write_exports(folder, everything := outcomes + unlisted, export or (), workers)
        publish(everything)
        history.close(everything)
    n_unchanged = summary.counts.videos - len(scored)
    return replace(summary, files=summary.files + exported, n_unchanged=n_unchanged)


def _to_score(known: Outcome | Video, retry_failed: bool) -> Video | None:
    """The video, unless its outcome stands."""
    if isinstance(known, Video):
        return known
    if known.retry or (known.error and retry_failed):
        return replace(known.video, lost_a_decoder=known.retry == "decoder lost")
    return None
