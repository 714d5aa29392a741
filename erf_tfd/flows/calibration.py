"""Genuine footage to a model folder with a threshold of the user's own."""

from dataclasses import dataclass
from pathlib import Path

from erf_tfd.datasets.layouts import labelled_fakes
from erf_tfd.datasets.listing import list_videos
from erf_tfd.flows.decorator import flow
from erf_tfd.media.source import FaceMode
from erf_tfd.model.checkpoint import SETTINGS_FILE, WEIGHTS_FILE, check_replaceable, save_model
from erf_tfd.outputs.own_files import own_files
from erf_tfd.outputs.summary import Summary
from erf_tfd.runtime.hardware import DeviceChoice
from erf_tfd.segments.threshold import Threshold, choose_threshold, require_enough
from erf_tfd.storage.locking import lock_folder
from erf_tfd.storage.paths import locate, locate_cache, prepare_cache, prepare_folder
from erf_tfd.tasks.shards import run_shards
from erf_tfd.tasks.worker import Job, ModelChoice


@dataclass(frozen=True)
class Calibrated:
    summary: Summary
    threshold: Threshold
    former_threshold: float


@flow
def calibrate(
    genuine: list[str | Path],
    out: str | Path,
    model: str | Path | None = None,
    false_alarms: float = 0.01,
    cache: str | Path | None = None,
    face: FaceMode = "auto",
    device: DeviceChoice = "auto",
    workers: int | None = None,
) -> Calibrated:
    """Copy a model into `out`, with the threshold that flags `false_alarms` of such videos."""
    is_output = own_files(None, locate_cache(cache, locate(out)))
    listing = list_videos(genuine, None, face, is_output)
    fakes = {path for given in listing.inputs for path in labelled_fakes(given)}
    videos = [video for video in listing.videos if video.source.path not in fakes]
    require_enough(len(videos), false_alarms)
    choice = ModelChoice(model, device)
    detector, folder = choice.load(), prepare_folder(out)
    check_replaceable(folder, detector.model)
    with lock_folder(folder) as confirm_lock:
        job = Job(choice, detector.model.identify(), prepare_cache(cache, folder))
        outcomes, _ = run_shards(videos, job, detector, workers)
        probabilities = [p for o in outcomes if (p := o.result.fake_probability) is not None]
        require_enough(len(probabilities), false_alarms)
        threshold = choose_threshold(probabilities, false_alarms)
        former = detector.model.decision.threshold
        detector.model.set_threshold(threshold.value)
        confirm_lock()
        save_model(detector.model, folder)
    summary = Summary.of(outcomes, listing.skipped, files=[WEIGHTS_FILE, SETTINGS_FILE])
    return Calibrated(summary, threshold, former)
