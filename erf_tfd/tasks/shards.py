"""Take every shard of a run through the stages, on this machine's cores or on a Dask cluster."""

from collections import Counter
from collections.abc import Sequence

from erf_tfd.datasets.listing import Video
from erf_tfd.detector import Detector
from erf_tfd.feature_cache.space import require_space_for
from erf_tfd.outputs.tables import Outcome
from erf_tfd.pipeline.sharding import plan_shards
from erf_tfd.runtime.parallel import results_in_order
from erf_tfd.runtime.progress import progress
from erf_tfd.tasks.runners import dask_runner, local_runner
from erf_tfd.tasks.worker import Finished, Job, Shard, Worker, run_shard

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
        dask_runner(job, dask) if dask else local_runner(worker, shards, workers) as (runner, sent),
    ):
        submissions = (runner.submit(run_shard, {"shard": Shard(own, sent)}) for own in shards)
        for finished, own_seconds in results_in_order(submissions, N_SHARDS_AHEAD):
            outcomes += finished
            seconds.update(own_seconds)
            advance(len(finished))
    return outcomes, dict(seconds)
