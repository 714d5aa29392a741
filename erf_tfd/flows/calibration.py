"""Genuine footage to a model folder with a threshold of the user's own."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from erf_tfd.datasets.layouts import labelled_fakes, presumed_fakes
from erf_tfd.datasets.listing import list_videos, locate_input
from erf_tfd.flows.decorator import flow
from erf_tfd.media.source import FaceMode
from erf_tfd.model.checkpoint import SETTINGS_FILE, WEIGHTS_FILE, check_replaceable, save_model
from erf_tfd.outputs.own_files import own_files
from erf_tfd.outputs.summary import Summary
from erf_tfd.outputs.tables import Outcome
from erf_tfd.runtime.hardware import DeviceChoice
from erf_tfd.segments.threshold import (
    Caught,
    Threshold,
    choose_threshold,
    count_caught,
    require_enough,
)
from erf_tfd.storage.locking import lock_folder
from erf_tfd.storage.paths import locate, locate_cache, prepare_cache, prepare_folder
from erf_tfd.tasks.shards import run_shards
from erf_tfd.tasks.worker import Job, ModelChoice


@dataclass(frozen=True)
class Calibrated:
    summary: Summary
    threshold: Threshold
    former_threshold: float
    caught: Caught | None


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
    fakes: list[str | Path] | None = None,
) -> Calibrated:
    """Copy a model into `out`, with the threshold that flags `false_alarms` of such videos.

    `fakes`, and those that the inputs label, only show what that threshold still catches.
    """
    is_output = own_files(None, locate_cache(cache, locate(out)))
    listing = list_videos(genuine, None, face, is_output)
    forged = {path for given in listing.inputs for path in labelled_fakes(given)}
    videos = {video.source.path: video for video in listing.videos}
    for given in map(locate_input, fakes or ()):
        listed = {v.source.path: v for v in list_videos([given], None, face, is_output).videos}
        own = presumed_fakes(given, listed)
        videos |= {path: video for path, video in listed.items() if path in own}
        forged |= own
    require_enough(len(videos.keys() - forged), false_alarms)
    choice = ModelChoice.of(model, device)
    detector, folder = choice.load(), prepare_folder(out)
    check_replaceable(folder, detector.model)
    with lock_folder(folder) as confirm_lock:
        job = Job(choice, detector.model.identify(), prepare_cache(cache, folder))
        outcomes, _ = run_shards([*videos.values()], job, detector, workers)
        # By content, since a reviewer's marks name only one of a forgery's copies.
        contents = {o.video.source.content for o in outcomes if o.video.source.path in forged}
        probabilities = _probabilities(
            o for o in outcomes if o.video.source.content not in contents
        )
        require_enough(len(probabilities), false_alarms)
        threshold = choose_threshold(probabilities, false_alarms)
        former = detector.model.decision.threshold
        detector.model.set_threshold(threshold.value)
        confirm_lock()
        save_model(detector.model, folder)
    summary = Summary.of(outcomes, listing.skipped, files=[WEIGHTS_FILE, SETTINGS_FILE])
    given_fakes = _probabilities(o for o in outcomes if o.video.source.path in forged)
    known = given_fakes or detector.model.decision.fake_probabilities
    caught = count_caught(known, former, threshold.value, bool(given_fakes))
    return Calibrated(summary, threshold, former, caught)


def _probabilities(outcomes: Iterable[Outcome]) -> list[float]:
    """List the scored videos' probabilities. Copies of one count once."""
    found = {o.video.source.content: o.result.fake_probability for o in outcomes}
    return [probability for probability in found.values() if probability is not None]
