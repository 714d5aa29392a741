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


def _letting_go(task: Task[..., Any]) -> Callable[[Callable[[], Any]], Any]:
    """A task's parameters live on in any timer that it sets, as S3's client does.

    That is in a daemon thread, and a tensor that is freed there as Python exits aborts the process.
    """

    def run(work: Callable[[], T]) -> T:
        held = [work]
        return task(lambda: held.pop()())

    return run


shard_task, writing_task = _task("shard"), _task("writing")
extraction_task = _letting_go(_task("extraction"))
STAGE_TASKS = {stage: _letting_go(_task(stage)) for stage in get_args(Stage)}


class TaskStopwatch(Stopwatch):
    def run(self, stage: Stage, work: Callable[[], T]) -> T:
        return STAGE_TASKS[stage](lambda: Stopwatch.run(self, stage, work))
