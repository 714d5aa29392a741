"""Fill the feature cache, and no more."""

from pathlib import Path

from erf_tfd.datasets.inputs import list_videos
from erf_tfd.datasets.sifting import Sifter
from erf_tfd.flows.definition import flow
from erf_tfd.hardware import DeviceChoice
from erf_tfd.media.source import FaceMode
from erf_tfd.outputs.own_files import own_files
from erf_tfd.outputs.run import Summary
from erf_tfd.storage import locate, prepare_folder
from erf_tfd.tasks.shards import run_shards
from erf_tfd.tasks.worker import Job, ModelChoice


@flow
def extract(
    inputs: list[str | Path],
    cache: str | Path,
    model: str | Path | None = None,
    split: str | None = None,
    face: FaceMode = "auto",
    device: DeviceChoice = "auto",
    workers: int | None = None,
    dask: str | None = None,
) -> Summary:
    """Cache the features of the videos that `cache` does not have yet."""
    videos = list_videos(inputs, split, face, sifter := Sifter(own_files(None, locate(cache))))
    detector = (choice := ModelChoice(model, device)).load(bool(dask))
    job = Job(choice, detector.model.identify(), prepare_folder(cache), scores=False)
    outcomes, _ = run_shards(videos, job, detector, workers, dask)
    return Summary.of(outcomes, sifter.skipped)
