"""The main job: inputs to results and a submission."""

import time
from functools import partial
from pathlib import Path

from prefect import flow

from erf_tfd.datasets.inputs import list_videos
from erf_tfd.detector import load_model
from erf_tfd.extraction import Extractor
from erf_tfd.hardware import DeviceChoice
from erf_tfd.media.source import FaceMode
from erf_tfd.outputs.run import SubmissionChoice, Summary, write_run
from erf_tfd.outputs.submission import PROBABILITIES_FILE, check_probabilities_file
from erf_tfd.storage import locate, prepare_cache, prepare_folder
from erf_tfd.tasks.shards import run_shards
from erf_tfd.tasks.stages import writing_task


@flow(name="erf-tfd-score", persist_result=False)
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
) -> Summary:
    """Score videos, and write the results, segments and submission into `out`."""
    started = time.perf_counter()
    check_probabilities_file(prediction_file)
    videos = list_videos(inputs, split, face)
    detector = load_model(model, device=device, threshold=threshold)
    folder = prepare_folder(out)
    cache_root = prepare_cache(cache, folder)
    extractor = Extractor(detector.model.encoders.values(), cache_root)
    outcomes, seconds = run_shards(videos, extractor, detector, workers)
    description = {
        "model_id": detector.model.identify(),
        "model": "shipped" if model is None else str(locate(model)),
        "threshold": detector.model.decision.threshold,
        "inputs": [str(locate(given)) for given in inputs],
        "split": split,
        "face": face,
        "cache": cache_root and str(cache_root),
        "device": str(detector.model.visual.device),
        "settings": detector.model.settings.model_dump(mode="json", exclude={"training"}),
        "seconds": seconds | {"elapsed": time.perf_counter() - started},
    }
    return writing_task(
        partial(write_run, folder, outcomes, description, submission, prediction_file)
    )
