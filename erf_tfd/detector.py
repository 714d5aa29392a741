"""A trained model or an ensemble, ready to score files without Prefect."""

import hashlib
from collections.abc import Sequence

from erf_tfd.core.features import VideoFeatures
from erf_tfd.datasets.files import find_source
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.feature_cache.cache import folder_name
from erf_tfd.media.source import FaceMode
from erf_tfd.model.checkpoint import Model, locate_model, read_model
from erf_tfd.pipeline.shared_extractor import SharedExtractor
from erf_tfd.pipeline.stages import aggregate, infer, run_pipeline
from erf_tfd.result import Result
from erf_tfd.runtime.hardware import DeviceChoice, choose_device
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.segments.ensemble import MATCHING_IOU, combine_thresholds
from erf_tfd.storage.paths import Location, locate


class Detector:
    def __init__(self, model: Model, *others: Model) -> None:
        """Several models make an ensemble, of which `model` is the first."""
        self.model, self.models = model, (model, *others)

    @property
    def threshold(self) -> float:
        return combine_thresholds([model.decision.threshold for model in self.models])

    def identify(self) -> str:
        """Give the `model_id` of its results, whatever the order of an ensemble's models."""
        first, *others = ids = sorted(model.identify() for model in self.models)
        return (
            hashlib.sha256(repr((ids, MATCHING_IOU)).encode()).hexdigest()[:12] if others else first
        )

    def score(self, path: Location, face: FaceMode = "auto") -> Result:
        """Score one video or sound file. An unreadable one raises `MediaError`."""
        source, extractor = find_source(locate(path), face=face), SharedExtractor(self.models)
        [extraction], results = run_pipeline(self.models, extractor, [source], Stopwatch())
        if extraction.error:
            raise MediaError(f"{path}: {extraction.error}")
        return results[0]

    def cache_folders(self) -> list[str]:
        return [
            folder_name(m, encoder.fingerprint())
            for model in self.models
            for m, encoder in model.encoders.items()
        ]

    def score_features(self, videos: Sequence[VideoFeatures], stopwatch: Stopwatch) -> list[Result]:
        [model] = self.models  # The features are one model's.
        return aggregate(model, videos, infer(model, videos, stopwatch), stopwatch)


def load_model(
    path: Location | list[Location] | None = None,
    *,
    device: DeviceChoice = "auto",
    threshold: float | None = None,
) -> Detector:
    """Load a model folder, a list of them as an ensemble, or the shipped model.

    A video is `fake` above `threshold`.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"the threshold is a probability from 0 to 1, not {threshold}")
    paths: Sequence[Location | None] = (path or [None]) if isinstance(path, list) else [path]
    models = [read_model(locate_model(own)) for own in paths]
    if len(models) > 1:
        by_id = {model.identify(): model for model in models}
        if len(by_id) < len(models):
            raise UsageError("an ensemble needs different models, and one is given twice")
        models = [by_id[model_id] for model_id in sorted(by_id)]  # Ties must not follow the order.
    if threshold is not None:
        for model in models:
            model.set_threshold(threshold)
    return Detector(*(model.to(choose_device(device)) for model in models))
