"""Define a Prefect task for each stage. `pipeline.stages.run_pipeline` calls them in order."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from erf_tfd.pipeline import stages
from erf_tfd.pipeline.shared_extractor import SharedExtractor
from erf_tfd.pipeline.writing import write_run

P = ParamSpec("P")
R = TypeVar("R")


def as_task(function: Callable[P, R], name: str) -> Callable[P, R]:
    """Make a task whose arguments and result Prefect never walks, hashes or stores."""
    task: Callable[..., R] = Task(function, name=name, cache_policy=NO_CACHE, persist_result=False)
    return lambda *arguments, **options: task(*map(quote, arguments), **options)


extract = as_task(SharedExtractor.extract, "extraction")
fuse = as_task(stages.fuse, "fusion")
classify = as_task(stages.classify, "classification")
localize = as_task(stages.localize, "localization")
aggregate = as_task(stages.aggregate, "aggregation")
write = as_task(write_run, "writing")

TASKS = stages.Stages(extract, fuse, classify, localize, aggregate)
