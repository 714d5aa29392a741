"""What takes a shard of videos through the stages: in this process, in another, or on Dask."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Event, Lock
from typing import cast
from uuid import uuid4

from prefect import task
from prefect.cache_policies import NO_CACHE
from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.core.features import count_frames
from erf_tfd.datasets.listing import Video
from erf_tfd.detector import Detector, load_model
from erf_tfd.errors import DecoderProcessError, ErfTfdError, MediaError, TransientError
from erf_tfd.model.checkpoint import Model
from erf_tfd.outputs.journal import Journal
from erf_tfd.outputs.tables import Outcome, Retry
from erf_tfd.pipeline.gpu_sharing import use_shared_models
from erf_tfd.pipeline.shared_extractor import SharedExtractor
from erf_tfd.pipeline.stages import run_pipeline
from erf_tfd.report.timeline import downsample_scores
from erf_tfd.result import Result
from erf_tfd.runtime.hardware import DeviceChoice
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.storage.paths import Location, locate, printable
from erf_tfd.tasks.media_progress import ShardProgress
from erf_tfd.tasks.stage_tasks import TASKS

Finished = tuple[list[Outcome], dict[str, float]]
"""The outcomes, and the seconds of each stage."""

Models = str | Path | list[str | Path] | None
"""A model folder or the word shipped, or a list of them for an ensemble."""

N_RUNS_AT_ONCE = 3
GPU_REPORT_SECONDS = 30
"""Of media. A report for each second would take Python from the GPU's owner, which reads them."""

_starting = Lock()
_parents: list[Connection] = []


@dataclass(frozen=True)
class ModelChoice:
    locations: tuple[Location, ...]
    device: DeviceChoice
    threshold: float | None = None

    @classmethod
    def of(
        cls, model: Models, device: DeviceChoice, threshold: float | None = None
    ) -> "ModelChoice":
        """Make the locations absolute, since a Dask worker has another working folder."""
        given = model if isinstance(model, list) else [] if model is None else [model]
        places = tuple("shipped" if own == "shipped" else locate(own) for own in given)
        return cls(places or ("shipped",), device, threshold)

    def __str__(self) -> str:
        return " + ".join(map(str, self.locations))

    def load(self, on_dask: bool = False) -> Detector:
        device = "cpu" if on_dask else self.device
        return load_model([*self.locations], device=device, threshold=self.threshold)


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
    gpu_address: str | None = None
    """Of the process that computes for the workers."""


class Worker:
    def __init__(self, job: Job, detector: Detector) -> None:
        self.job, self.detector, self.stop = job, detector, Event()
        self.extractor = SharedExtractor(detector.models, job.cache, finds_digests=True)
        self.device_type = detector.model.visual.device_type
        self.report: Callable[[ShardProgress], None] = _report_to_parent

    def run(self, number: int, videos: Sequence[Video]) -> Finished:
        # Weak, because a task's parameters live on in any timer that it sets, as S3's client does.
        # That is in a daemon thread, where freeing a tensor as Python exits aborts the process.
        models = [cast(Model, weakref.proxy(model)) for model in self.detector.models]
        extractor = weakref.proxy(self.extractor)
        sources, report = [video.source for video in videos], self.report
        least = GPU_REPORT_SECONDS if self.job.gpu_address else 0
        stopwatch = Stopwatch(
            self.stop, _in_sums(least, lambda s: report(ShardProgress(number, s)))
        )
        if self.job.scores:
            extractions, results = run_pipeline(models, extractor, sources, stopwatch, TASKS)
        else:
            extractions = TASKS.extract(extractor, sources, stopwatch)
            lengths = (count_frames(x.features[0]) for x in extractions if not x.error)
            results = [Result(duration_seconds=n / FRAME_RATE_HZ) for n in lengths]
        scored = iter(results)
        outcomes = []
        for video, extraction in zip(videos, extractions, strict=True):
            error = extraction.error
            result = Result() if error else next(scored)
            outcome = Outcome(
                replace(video, source=extraction.source),
                replace(result, frame_scores=None),  # In full, they would add up.
                printable(str(error)) if error else None,
                extraction.fresh,
                datetime.now(UTC),
                _retry(video, error),
                timeline=downsample_scores(result.frame_scores),
            )
            outcomes.append(outcome)
        if self.job.journal:
            self.job.journal.add(outcomes)
        report(final_report(number, outcomes))
        return outcomes, dict(stopwatch.seconds)


def _in_sums(least: float, report: Callable[[float], None]) -> Callable[[float], None]:
    """Add seconds up, and report them whenever there are enough."""
    total, adding = 0.0, Lock()

    def add(seconds: float) -> None:
        nonlocal total
        with adding:
            if (total := total + seconds) >= least:
                report(total)
                total = 0.0

    return add


def final_report(number: int, outcomes: Sequence[Outcome]) -> ShardProgress:
    return ShardProgress(
        number, sum(o.result.duration_seconds or 0 for o in outcomes), is_finished=True
    )


def report_through(pipe: Connection) -> None:
    """Make this process's workers send their progress to its parent."""
    _parents.append(pipe)


def _report_to_parent(report: ShardProgress) -> None:
    for pipe in _parents:
        pipe.send(report)  # So short a message is one write, which no other sender can split.


def _retry(video: Video, error: MediaError | None) -> Retry | None:
    # Without a stamp, nothing would show that the file had changed.
    if isinstance(error, TransientError) or not video.source.stamp:
        return "passing error"
    # A decoder may be lost to a stalled disk or to another program's memory, but not twice.
    return (
        "decoder lost"
        if isinstance(error, DecoderProcessError) and not video.lost_a_decoder
        else None
    )


class Shard:
    """Videos, with their worker or, for another process, the job to make one from.

    Neither Prefect nor Dask looks inside a plain class. Dask would turn `quote` into a tuple.
    """

    def __init__(self, number: int, videos: Sequence[Video], worker: Worker | Job) -> None:
        self.number, self.videos, self.worker = number, videos, worker


@task(name="shard", cache_policy=NO_CACHE, persist_result=False)
def run_shard(shard: Shard) -> Finished:
    worker = worker_for(shard.worker) if isinstance(shard.worker, Job) else shard.worker
    return worker.run(shard.number, shard.videos)


def worker_for(job: Job) -> Worker:
    with _starting:
        return _worker_for(job)


@lru_cache(maxsize=N_RUNS_AT_ONCE)
def _worker_for(job: Job) -> Worker:
    """Make one worker for each run, so that it sees what other runs have cached since the last."""
    if not job.gpu_address:
        return Worker(job, load_once(job.model, job.model_id))
    detector = load_once(replace(job.model, device="cpu"), job.model_id)
    use_shared_models(detector.models, job.gpu_address)
    return Worker(job, detector)


@lru_cache(maxsize=N_RUNS_AT_ONCE)
def load_once(model: ModelChoice, model_id: str) -> Detector:
    detector = model.load()
    if detector.identify() != model_id:
        raise ErfTfdError(
            f"a worker finds another model as {model}: it needs "
            "the same erf-tfd and the same files as this machine"
        )
    return detector
