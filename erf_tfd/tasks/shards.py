"""Take every shard of a run through the stages, on this machine's cores or on a Dask cluster."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from erf_tfd.datasets.inputs import Video
from erf_tfd.detector import Detector
from erf_tfd.extraction import plan_shards
from erf_tfd.feature_cache.space import require_space_for
from erf_tfd.outputs.tables import Outcome
from erf_tfd.parallel import results
from erf_tfd.progress import progress
from erf_tfd.tasks.runners import cluster, this_machine
from erf_tfd.tasks.stages import shard_task
from erf_tfd.tasks.worker import Finished, Job, Worker

N_SHARDS_AHEAD = 1024
"""So many that one long video does not leave the other workers idle."""


def run_shards(
    videos: Sequence[Video],
    job: Job,
    detector: Detector,
    workers: int | None,
    dask: str | None = None,
) -> Finished:
    outcomes: list[Outcome] = []
    seconds: Counter[str] = Counter()
    if not videos:
        return outcomes, {}
    worker = Worker(job, detector)
    if job.cache:
        missing = [video.source for video in videos if worker.extractor.needs_space(video.source)]
        require_space_for(missing, worker.extractor.bytes_per_frame(), job.cache)
    shards = plan_shards(videos, lambda video: video.source)
    with (
        progress("Scoring" if job.scores else "Extracting", len(videos)) as advance,
        cluster(job, dask) if dask else this_machine(worker, shards, workers) as (runner, work),
    ):
        submissions = (runner.submit(shard_task, {"work": partial(work, own)}) for own in shards)
        for finished, own_seconds in results(submissions, N_SHARDS_AHEAD):
            outcomes += finished
            seconds.update(own_seconds)
            advance(len(finished))
    return outcomes, dict(seconds)
