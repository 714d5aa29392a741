"""Take every shard of a run through the stages, on this machine's cores or on a Dask cluster."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from erf_tfd.datasets.listing import Video
from erf_tfd.detector import Detector
from erf_tfd.feature_cache.space import require_space_for
from erf_tfd.outputs.tables import Outcome
from erf_tfd.pipeline.sharding import plan_shards
from erf_tfd.runtime.parallel import results_in_order
from erf_tfd.runtime.progress import showing
from erf_tfd.tasks.copies import find_copies
from erf_tfd.tasks.media_progress import MediaProgress, ShardProgress, read_largest_headers
from erf_tfd.tasks.runners import dask_runner, local_runner
from erf_tfd.tasks.worker import Finished, Job, Shard, Worker, final_report, run_shard

N_SHARDS_AHEAD = 1024
"""So many that one long video does not leave the other workers idle."""


def run_shards(
    videos: Sequence[Video],
    job: Job,
    detector: Detector,
    workers: int | None,
    dask: str | None = None,
) -> Finished:
    """Give each video's outcome. A copy gets its original's, unless that one failed."""
    if not videos:
        return [], {}
    worker, seconds = Worker(job, detector), Counter[str]()
    videos, originals = find_copies(videos, worker.extractor.memo)

    def work_on(indices: list[int]) -> dict[int, Outcome]:
        outcomes = _run([videos[i] for i in indices], worker, workers, dask, seconds)
        return dict(zip(indices, outcomes, strict=True))

    done = work_on([index for index in range(len(videos)) if index not in originals])
    copies = {
        index: replace(done[original].as_copy(), video=videos[index])
        for index, original in originals.items()
        if not done[original].error
        and done[original].video.source.content == videos[index].source.content
    }
    if copies and job.journal:
        job.journal.add([*copies.values()])
    done |= copies
    if rest := [index for index in originals if index not in copies]:
        worker = Worker(job, detector)
        done |= work_on(rest)
    return [done[index] for index in range(len(videos))], dict(seconds)


def _run(
    videos: Sequence[Video],
    worker: Worker,
    workers: int | None,
    dask: str | None,
    seconds: Counter[str],
) -> list[Outcome]:
    """Run the videos' shards, and add each stage's time to `seconds`."""
    job, extractor, outcomes = worker.job, worker.extractor, list[Outcome]()
    missing = [video.source for video in videos if extractor.needs_space(video.source)]
    if job.cache:
        require_space_for(missing, extractor.bytes_per_frame(), job.cache)
    shards = plan_shards(videos, lambda video: video.source, worker.device_type)
    sources = [[video.source for video in shard] for shard in shards]
    media = MediaProgress(sources, read_largest_headers(missing), extractor.passes)

    def report(news: ShardProgress) -> None:
        media.add(news)
        refresh()

    worker.report = report
    with (
        showing("Scoring" if job.scores else "Extracting", media.status) as refresh,
        dask_runner(job, dask) if dask else local_runner(worker, shards, workers) as (runner, sent),
    ):
        submissions = (
            runner.submit(run_shard, {"shard": Shard(number, own, sent)})
            for number, own in enumerate(shards)
        )
        for number, (finished, own) in enumerate(results_in_order(submissions, N_SHARDS_AHEAD)):
            outcomes += finished
            seconds.update(own)
            report(final_report(number, finished))  # Dask's workers send none.
    return outcomes
