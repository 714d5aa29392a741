"""The main job: inputs to results and a submission."""

import time
from dataclasses import replace
from pathlib import Path

from erf_tfd.datasets.listing import Video, list_videos, locate_input
from erf_tfd.flows.decorator import flow
from erf_tfd.media.source import FaceMode
from erf_tfd.outputs.exports import Export, require_own_exports, write_exports
from erf_tfd.outputs.folder import finish_replacing, require_own_files
from erf_tfd.outputs.history import History
from erf_tfd.outputs.journal import Journal, read_reasons, write_reasons
from erf_tfd.outputs.own_files import own_files
from erf_tfd.outputs.submission import PROBABILITIES_FILE, check_probabilities_file
from erf_tfd.outputs.summary import RunRecord, SubmissionChoice, Summary
from erf_tfd.outputs.tables import Outcome
from erf_tfd.report.previews import add_previews
from erf_tfd.report.thumbnails import add_thumbnails
from erf_tfd.runtime.garbage import collector_paused
from erf_tfd.runtime.hardware import DeviceChoice
from erf_tfd.runtime.progress import progress
from erf_tfd.storage.locking import lock_folder
from erf_tfd.storage.paths import locate_cache, prepare_cache, prepare_folder
from erf_tfd.tasks.artifacts import publish_artifacts
from erf_tfd.tasks.shards import run_shards
from erf_tfd.tasks.stage_tasks import write
from erf_tfd.tasks.worker import Job, ModelChoice, Models


@flow
def score(
    inputs: list[str | Path],
    out: str | Path,
    model: Models = None,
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
    places = [*map(locate_input, inputs)]  # A wrong input must not leave a folder behind.
    with lock_folder(folder := prepare_folder(out)) as confirm_lock:
        require_own_files(folder, with_jsonl := "jsonl" in (export or ()))
        require_own_exports(folder)
        finish_replacing(folder)
        is_output, earlier = own_files(folder, locate_cache(cache, folder)), read_reasons(folder)
        with progress("Listing the videos", None, quiet_if_brief=True), collector_paused():
            listing = list_videos(places, split, face, is_output, earlier)
        if listing.reasons != earlier:
            write_reasons(folder, listing.reasons)
        choice = ModelChoice.of(model, device, threshold)
        detector = choice.load(bool(dask))
        history = History(journal := Journal(folder, model_id := detector.identify()))
        job = Job(choice, model_id, prepare_cache(cache, folder), journal=journal)

        known = history.recall(listing.videos, job.cache, not drop_removed)
        waiting = {i: video for i, x in enumerate(known) if (video := _to_score(x, retry_failed))}
        scored, seconds = run_shards(list(waiting.values()), job, detector, workers, dask)
        for index, outcome in zip(waiting, scored, strict=True):
            known[index] = outcome
        outcomes = add_thumbnails([x for x in known if isinstance(x, Outcome)], workers)
        outcomes = add_previews(outcomes, workers)
        unlisted = [] if drop_removed else history.unlisted(outcomes)

        settings = [
            m.settings.model_dump(mode="json", exclude={"training"}) for m in detector.models
        ]
        run = RunRecord(
            model_id=model_id,
            model=str(choice),
            shipped_weights=all(own.has_shipped_weights() for own in detector.models),
            threshold=detector.threshold,
            inputs=[*map(str, places)],
            split=split,
            face=face,
            cache=str(job.cache) if job.cache else None,
            device="dask" if dask else str(detector.model.visual.device),
            settings=settings[0] if len(settings) == 1 else {"ensemble": settings},
            seconds=seconds | {"elapsed": time.perf_counter() - started},
            scored=len(scored),
        )
        confirm_lock()
        with progress("Writing the results", None, quiet_if_brief=True), collector_paused():
            summary = write(
                folder,
                outcomes,
                run,
                submission,
                prediction_file,
                unlisted,
                listing.skipped,
                with_jsonl,
            )
        exported = write_exports(folder, everything := outcomes + unlisted, export or (), workers)
        publish_artifacts(everything)
        history.close(everything)
    n_unchanged = summary.counts.videos - len(scored)
    return replace(summary, files=summary.files + exported, n_unchanged=n_unchanged)


def _to_score(known: Outcome | Video, retry_failed: bool) -> Video | None:
    """Return the video if it must be scored, or None if its outcome stands."""
    if isinstance(known, Video):
        return known
    if known.retry or (known.error and retry_failed):
        return replace(known.video, lost_a_decoder=known.retry == "decoder lost")
    return None
