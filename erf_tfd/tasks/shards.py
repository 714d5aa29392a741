"""Take every shard of a run through the stages, on this machine's cores or on a Dask cluster."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

from prefect.futures import PrefectFuture
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from erf_tfd.datasets.inputs import Video
from erf_tfd.detector import Detector
from erf_tfd.errors import ErfTfdError, UsageError
from erf_tfd.extraction import plan_shards
from erf_tfd.feature_cache.space import require_space_for
from erf_tfd.hardware import share_cores
from erf_tfd.outputs.tables import Outcome
from erf_tfd.parallel import results
from erf_tfd.progress import console, progress
from erf_tfd.tasks.stages import shard_task
from erf_tfd.tasks.worker import Finished, Job, Worker, run_on_cluster

N_SHARDS_AHEAD = 1024
"""So many that one long video does not leave the other workers idle."""

Runner = tuple[TaskRunner, Callable[[Sequence[Video]], Finished]]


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
        missing = [video.source for video in videos if not worker.extractor.has(video.source)]
        require_space_for(missing, worker.extractor.bytes_per_frame(), job.cache)
    shards = plan_shards(videos, lambda video: video.source)
    with (
        progress("Scoring" if job.scores else "Extracting", len(videos)) as advance,
        _cluster(job, dask) if dask else _threads(worker, len(shards), workers) as (runner, work),
    ):
        submissions = (runner.submit(shard_task, {"work": partial(work, own)}) for own in shards)
        for finished, own_seconds in results(submissions, N_SHARDS_AHEAD):
            outcomes += finished
            seconds.update(own_seconds)
            advance(len(finished))
    return outcomes, dict(seconds)


@contextmanager
def _threads(worker: Worker, n_shards: int, workers: int | None) -> Iterator[Runner]:
    with (
        share_cores(n_shards, workers) as n_workers,
        ThreadPoolTaskRunner[PrefectFuture](max_workers=n_workers) as runner,
    ):
        try:
            yield runner, worker.run
        finally:
            worker.stop.set()  # After an error or Ctrl-C, the shards in flight are not waited for.


@contextmanager
def _cluster(job: Job, address: str) -> Iterator[Runner]:
    if not find_spec("prefect_dask"):
        raise UsageError('Dask is an extra: run pip install ".[dask]" in the checkout')
    from distributed import KilledWorker
    from prefect_dask import DaskTaskRunner

    with DaskTaskRunner(address=address, client_kwargs={"timeout": 15}) as runner:
        try:
            has_workers = runner.client.nthreads()
        except (OSError, ValueError) as error:
            raise UsageError(f"no Dask scheduler answers at {address}: {error}") from error
        if not has_workers:
            console.print(f"Waiting for the first worker to join {address}")
        try:
            yield runner, partial(run_on_cluster, job)
        except (KilledWorker, CancelledError) as error:
            raise ErfTfdError(f"the Dask cluster gave up, so run this again: {error}") from error
