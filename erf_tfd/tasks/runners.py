"""Where a run's shards are worked on: in threads, in processes, or on a Dask cluster."""

import os
import signal
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from threading import Thread

import torch
from prefect.futures import PrefectFuture
from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner, ThreadPoolTaskRunner

from erf_tfd.datasets.listing import Video
from erf_tfd.errors import ErfTfdError, UsageError
from erf_tfd.pipeline.gpu_sharing import share_models
from erf_tfd.pipeline.sharding import N_FILES_AT_ONCE
from erf_tfd.runtime.hardware import count_cores, share_cores
from erf_tfd.runtime.progress import console
from erf_tfd.tasks.media_progress import ShardProgress
from erf_tfd.tasks.server import hiding_temporary_server
from erf_tfd.tasks.worker import Job, Worker, report_through

MOST_THREADS = 4
"""Each clip needs some Python, for which more threads than this mostly wait on one another."""
FEWEST_VIDEOS_A_PROCESS = 64
"""Fewer would not repay its start."""

Runner = tuple[TaskRunner, Worker | Job]
"""A task runner, and what its shards are sent."""


@contextmanager
def local_runner(
    worker: Worker, shards: Sequence[Sequence[Video]], workers: int | None
) -> Iterator[Runner]:
    n_videos, on_gpu = sum(map(len, shards)), worker.device_type == "cuda"
    can_share_gpu = sys.platform == "linux"
    if on_gpu and not workers:  # Many threads would keep Python from the GPU's owner.
        workers = min(count_cores(), can_share_gpu * n_videos // FEWEST_VIDEOS_A_PROCESS) or 1
    with share_cores(len(shards), workers) as n:
        crowded = n * N_FILES_AT_ONCE[worker.device_type] > MOST_THREADS
        repaid = n_videos >= n * FEWEST_VIDEOS_A_PROCESS
        in_processes = crowded and repaid and (can_share_gpu or not on_gpu)
        with _processes(worker, n) if in_processes else _threads(worker, n) as runner:
            yield runner


@contextmanager
def _threads(worker: Worker, n_workers: int) -> Iterator[Runner]:
    with ThreadPoolTaskRunner[PrefectFuture](max_workers=n_workers) as runner:
        try:
            yield runner, weakref.proxy(worker)  # Weak: see `Worker.run`.
        finally:
            worker.stop.set()  # After an error or Ctrl-C, the shards in flight are not waited for.


@contextmanager
def _processes(worker: Worker, n_workers: int) -> Iterator[Runner]:
    (watched, held), (reports, reporting) = Pipe(duplex=False), Pipe(duplex=False)
    setting_up = watched, reporting, torch.get_num_threads()
    Thread(target=_pass_on, args=(reports, worker.report), daemon=True).start()
    on_gpu = worker.device_type == "cuda"
    with (
        share_models(worker.detector.models) if on_gpu else nullcontext() as address,
        held,
        reporting,
        _without_main_script(),
        ProcessPoolTaskRunner(n_workers, None, _start_process, setting_up) as runner,
    ):
        try:
            yield runner, replace(worker.job, gpu_address=address)
        except BaseException as error:
            held.close()
            if isinstance(error, BrokenProcessPool):
                raise ErfTfdError(
                    "a worker process was lost, most likely for lack of memory: run this again "
                    "with fewer --workers"
                ) from error
            raise


def _pass_on(reports: Connection, report: Callable[[ShardProgress], None]) -> None:
    with reports, suppress(EOFError):
        while True:
            report(reports.recv())


@contextmanager
def _without_main_script() -> Iterator[None]:
    """Keep new processes from running the user's script again, which may have no main guard.

    `multiprocessing` leaves alone a main module whose spec is named `__main__`, as a package's is.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


def _start_process(watched: Connection, reporting: Connection, n_threads: int) -> None:
    """Set a worker process up to end once its parent closes the pipe, or is killed."""

    def watch() -> None:
        watched.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    torch.set_num_threads(n_threads)
    report_through(reporting)
    Thread(target=watch, daemon=True).start()


@contextmanager
def dask_runner(job: Job, address: str) -> Iterator[Runner]:
    if not find_spec("prefect_dask"):
        raise UsageError('Dask is an extra: run pip install ".[dask]" in the checkout')
    from distributed import KilledWorker
    from prefect_dask import DaskTaskRunner

    with (
        hiding_temporary_server(),
        DaskTaskRunner(address=address, client_kwargs={"timeout": 15}) as runner,
    ):
        try:
            has_workers = runner.client.nthreads()
        except (OSError, ValueError) as error:
            raise UsageError(f"no Dask scheduler answers at {address}: {error}") from error
        if not has_workers:
            console.print(f"Waiting for the first worker to join {address}")
        try:
            yield runner, job
        except (KilledWorker, CancelledError) as error:
            raise ErfTfdError(f"the Dask cluster gave up, so run this again: {error}") from error
