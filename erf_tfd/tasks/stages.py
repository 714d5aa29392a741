"""A task for each stage.

A task is handed its work as a callable. Prefect does not look inside one, so tensors pass from
stage to stage in a worker's memory, and are never walked, hashed or stored.
"""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

from prefect import Task
from prefect.cache_policies import NO_CACHE

from erf_tfd.stages import Stage, Stopwatch

T = TypeVar("T")


def _do(work: Callable[[], T]) -> T:
    return work()


def _task(name: str) -> Task[..., Any]:
    return Task(_do, name=name, cache_policy=NO_CACHE, persist_result=False)


shard_task, extraction_task, writing_task = map(_task, ("shard", "extraction", "writing"))
STAGE_TASKS = {stage: _task(stage) for stage in get_args(Stage)}


class TaskStopwatch(Stopwatch):
    def run(self, stage: Stage, work: Callable[[], T]) -> T:
        return STAGE_TASKS[stage](lambda: Stopwatch.run(self, stage, work))
