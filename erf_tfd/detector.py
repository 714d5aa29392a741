"""A trained model, ready to score files without Prefect."""

from collections.abc import Sequence

from erf_tfd.core.features import VideoFeatures
from erf_tfd.datasets.files import find_source
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.feature_cache.cache import folder_name
from erf_tfd.media.source import FaceMode
from erf_tfd.model.checkpoint import Model, locate_model, read_model
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.pipeline.stages import aggregate, infer, run_pipeline
from erf_tfd.result import Result
from erf_tfd.runtime.hardware import DeviceChoice, choose_device
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.storage.paths import Location, locate


class Detector:
    def __init__(self, model: Model) -> None:
        self.model = model

    def score(self, path: Location, face: FaceMode = "auto") -> Result:
        """Score one video or sound file. An unreadable one raises `MediaError`."""
        source, extractor = (
            find_source(locate(path), face=face),
            Extractor(self.model.encoders.values()),
        )
        [extraction], results = run_pipeline(self.model, extractor, [source], Stopwatch())
        if extraction.error:
            raise MediaError(f"{path}: {extraction.error}")
        return results[0]

    def cache_folders(self) -> list[str]:
        return [folder_name(m, encoder.fingerprint()) for m, encoder in self.model.encoders.items()]

    def score_features(self, videos: Sequence[VideoFeatures], stopwatch: Stopwatch) -> list[Result]:
        return aggregate(self.model, videos, infer(self.model, videos, stopwatch), stopwatch)


def load_model(
    path: Location | None = None, *, device: DeviceChoice = "auto", threshold: float | None = None
) -> Detector:
    """Load a model folder, or the shipped model. A video is `fake` above `threshold`."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"the threshold is a probability from 0 to 1, not {threshold}")
    model = read_model(locate_model(path))
    if threshold is not None:
        model.set_threshold(threshold)
    return Detector(model.to(choose_device(device)))
