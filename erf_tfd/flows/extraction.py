"""Fill the feature cache, and no more."""

from pathlib import Path

from erf_tfd.datasets.listing import list_videos
from erf_tfd.flows.decorator import flow
from erf_tfd.media.source import FaceMode
from erf_tfd.outputs.own_files import own_files
from erf_tfd.outputs.summary import Summary
from erf_tfd.runtime.hardware import DeviceChoice
from erf_tfd.storage.paths import locate, prepare_folder
from erf_tfd.tasks.shards import run_shards
from erf_tfd.tasks.worker import Job, ModelChoice, Models


@flow
def extract(
    inputs: list[str | Path],
    cache: str | Path,
    model: Models = None,
    split: str | None = None,
    face: FaceMode = "auto",
    device: DeviceChoice = "auto",
    workers: int | None = None,
    dask: str | None = None,
) -> Summary:
    """Cache the features of the videos that `cache` does not have yet."""
    listing = list_videos(inputs, split, face, own_files(None, locate(cache)))
    detector = (choice := ModelChoice.of(model, device)).load(bool(dask))
    job = Job(choice, detector.identify(), prepare_folder(cache), scores=False)
    outcomes, _ = run_shards(listing.videos, job, detector, workers, dask)
    return Summary.of(outcomes, listing.skipped)
