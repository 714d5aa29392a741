"""A trained model, ready to score files without Prefect."""

from collections.abc import Sequence

from erf_tfd.datasets.files import find_source
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.extraction import Extractor
from erf_tfd.feature_cache.cache import folder_name
from erf_tfd.features import VideoFeatures
from erf_tfd.hardware import DeviceChoice, choose_device
from erf_tfd.media.source import FaceMode
from erf_tfd.model.checkpoint import Model, locate_model, read_model
from erf_tfd.model.inference import examine
from erf_tfd.result import Result
from erf_tfd.segments.aggregate import aggregate
from erf_tfd.stages import Stopwatch
from erf_tfd.storage import Location, locate


class Detector:
    def __init__(self, model: Model) -> None:
        self.model = model

    def score(self, path: Location, face: FaceMode = "auto") -> Result:
        """Score one video or sound file. An unreadable one raises `MediaError`."""
        source, stopwatch = find_source(locate(path), face=face), Stopwatch()
        [extraction] = Extractor(self.model.encoders.values()).extract([source], stopwatch)
        if extraction.error:
            raise MediaError(f"{path}: {extraction.error}")
        return self.score_features([extraction.features], stopwatch)[0]

    def cache_folders(self) -> list[str]:
        return [folder_name(m, encoder.fingerprint()) for m, encoder in self.model.encoders.items()]

    def score_features(self, videos: Sequence[VideoFeatures], stopwatch: Stopwatch) -> list[Result]:
        settings, decision = self.model.settings.segments, self.model.decision
        pairs = list(zip(videos, examine(self.model, videos, stopwatch), strict=True))
        return stopwatch.run(
            "aggregation", lambda: [aggregate(*pair, settings, decision) for pair in pairs]
        )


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
