"""Fill the feature cache, and no more."""

from pathlib import Path

from prefect import flow

from erf_tfd.datasets.inputs import list_videos
from erf_tfd.detector import load_model
from erf_tfd.extraction import Extractor
from erf_tfd.hardware import DeviceChoice
from erf_tfd.media.source import FaceMode
from erf_tfd.outputs.run import Counts, Summary, list_failures
from erf_tfd.storage import prepare_folder
from erf_tfd.tasks.shards import run_shards


@flow(name="erf-tfd-extract", persist_result=False)
def extract(
    inputs: list[str | Path],
    cache: str | Path,
    model: str | Path | None = None,
    split: str | None = None,
    face: FaceMode = "auto",
    device: DeviceChoice = "auto",
    workers: int | None = None,
) -> Summary:
    """Cache the features of the videos that `cache` does not have yet."""
    videos = list_videos(inputs, split, face)
    encoders = load_model(model, device=device).model.encoders
    outcomes, _ = run_shards(
        videos, Extractor(encoders.values(), prepare_folder(cache)), None, workers
    )
    return Summary(Counts.of(outcomes), list_failures(outcomes))
