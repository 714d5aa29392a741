"""Take every shard of a run through the stages, on as many workers as there are cores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner

from erf_tfd.datasets.inputs import Video
from erf_tfd.detector import Detector
from erf_tfd.extraction import Extractor, plan_shards
from erf_tfd.hardware import share_cores
from erf_tfd.outputs.tables import Outcome
from erf_tfd.parallel import results
from erf_tfd.progress import progress
from erf_tfd.result import Result
from erf_tfd.stages import Stopwatch
from erf_tfd.tasks.stages import TaskStopwatch, extraction_task, shard_task


def run_shards(
    videos: Sequence[Video], extractor: Extractor, detector: Detector | None, workers: int | None
) -> tuple[list[Outcome], dict[str, float]]:
    """Return each video's outcome, and the workers' seconds. With no detector, only extract."""
    shards = plan_shards(videos, lambda video: video.source)
    outcomes: list[Outcome] = []
    seconds: Counter[str] = Counter()
    with (
        progress("Scoring" if detector else "Extracting", len(videos)) as advance,
        share_cores(len(shards), workers) as n_workers,
        ThreadPoolTaskRunner[PrefectFuture](max_workers=n_workers) as runner,
    ):
        submissions = (
            runner.submit(shard_task, {"work": partial(_run_shard, shard, extractor, detector)})
            for shard in shards
        )
        for finished, stopwatch in results(submissions, 4 * n_workers):
            outcomes += finished
            seconds.update(stopwatch.seconds)
            advance(len(finished))
    return outcomes, dict(seconds)


def _run_shard(
    videos: Sequence[Video], extractor: Extractor, detector: Detector | None
) -> tuple[list[Outcome], Stopwatch]:
    stopwatch = TaskStopwatch()
    sources = [video.source for video in videos]
    extractions = extraction_task(partial(extractor.extract, sources, stopwatch))
    readable = [extraction.features for extraction in extractions if not extraction.error]
    scored = iter(detector.score_features(readable, stopwatch) if detector else ())
    outcomes = []
    for video, extraction in zip(videos, extractions, strict=True):
        result = Result() if extraction.error else next(scored, Result())
        result = replace(result, frame_scores=None)  # No output has them, and they add up.
        outcomes.append(
            Outcome(video, result, extraction.error, extraction.fresh, datetime.now(UTC))
        )
    return outcomes, stopwatch
