"""What takes a shard of videos through the stages: in this process, in another, or on Dask."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from threading import Event, Lock
from uuid import uuid4

from upath import UPath

from erf_tfd.datasets.inputs import Video
from erf_tfd.detector import Detector, load_model
from erf_tfd.errors import DecoderLost, ErfTfdError, MediaError, PassingError
from erf_tfd.extraction import Extractor
from erf_tfd.hardware import DeviceChoice
from erf_tfd.outputs.journal import Journal
from erf_tfd.outputs.tables import Outcome, Retry
from erf_tfd.report.timeline import sketch
from erf_tfd.result import Result
from erf_tfd.storage import Location, locate, printable
from erf_tfd.tasks.stages import TaskStopwatch, extraction_task

Finished = tuple[list[Outcome], dict[str, float]]
"""The outcomes, and the seconds of each stage."""

N_RUNS_AT_ONCE = 3

_starting = Lock()


@dataclass(frozen=True)
class ModelChoice:
    location: Location | None
    device: DeviceChoice
    threshold: float | None = None

    def __post_init__(self) -> None:
        """A Dask worker has another working folder, and its own copy of the shipped model."""
        place = None if self.location in (None, "shipped") else locate(self.location)
        object.__setattr__(self, "location", place)

    def load(self, runs_elsewhere: bool = False) -> Detector:
        device = "cpu" if runs_elsewhere else self.device
        return load_model(self.location, device=device, threshold=self.threshold)


@dataclass(frozen=True)
class Job:
    """All that a worker needs, and small enough to send with every shard."""

    model: ModelChoice
    model_id: str
    cache: UPath | None
    scores: bool = True
    """Otherwise it only extracts."""
    journal: Journal | None = field(default=None, compare=False)
    run: str = field(default_factory=lambda: uuid4().hex)


class Worker:
    def __init__(self, job: Job, detector: Detector) -> None:
        self.job, self.detector, self.stop = job, detector, Event()
        self.extractor = Extractor(detector.model.encoders.values(), job.cache, bool(job.journal))

    def run(self, videos: Sequence[Video]) -> Finished:
        stopwatch = TaskStopwatch(self.stop)
        sources = [video.source for video in videos]
        extractions = extraction_task(partial(self.extractor.extract, sources, stopwatch))
        readable = [extraction.features for extraction in extractions if not extraction.error]
        scored = iter(self.detector.score_features(readable, stopwatch) if self.job.scores else ())
        outcomes = []
        for video, extraction in zip(videos, extractions, strict=True):
            error = extraction.error
            result = Result() if error else next(scored, Result())
            outcome = Outcome(
                replace(video, source=extraction.source),
                replace(result, frame_scores=None),  # In full, they would add up.
                printable(str(error)) if error else None,
                extraction.fresh,
                datetime.now(UTC),
                _retry(video, error),
                timeline=sketch(result.frame_scores),
            )
            outcomes.append(outcome)
        if self.job.journal:
            self.job.journal.add(outcomes)
        return outcomes, dict(stopwatch.seconds)


def _retry(video: Video, error: MediaError | None) -> Retry | None:
    # Without a stamp, nothing would show that the file had changed.
    if isinstance(error, PassingError) or not video.source.stamp:
        return "passing error"
    # A decoder may be lost to a stalled disk or to another program's memory, but not twice.
    return "decoder lost" if isinstance(error, DecoderLost) and not video.lost_a_decoder else None


def run_elsewhere(job: Job, videos: Sequence[Video]) -> Finished:
    with _starting:
        worker = _worker_for(job)
    return worker.run(videos)


@lru_cache(maxsize=N_RUNS_AT_ONCE)
def _worker_for(job: Job) -> Worker:
    """One for each run, so that it sees what other runs have cached since the last."""
    return Worker(job, load_once(job.model, job.model_id))


@lru_cache(maxsize=N_RUNS_AT_ONCE)
def load_once(model: ModelChoice, model_id: str) -> Detector:
    detector = model.load()
    if detector.model.identify() != model_id:
        raise ErfTfdError(
            f"a worker finds another model at {model.location or 'the shipped one'}: it needs "
            "the same erf-tfd and the same files as this machine"
        )
    return detector
