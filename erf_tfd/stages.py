"""The stages of the pipeline, and the seconds spent in each."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event
from typing import Literal, TypeVar

from erf_tfd.errors import Stopped

T = TypeVar("T")

Stage = Literal["fusion", "classification", "localization", "aggregation"]
"""What follows the cache."""


class Stopwatch:
    """Adds up one worker's seconds by name. Once `stop` is set, no further work can begin."""

    def __init__(self, stop: Event | None = None) -> None:
        self.stop = stop or Event()
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def time(self, name: str) -> Iterator[None]:
        if self.stop.is_set():
            raise Stopped
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - start

    def run(self, stage: Stage, work: Callable[[], T]) -> T:
        """Do a stage's work. Under Prefect, a subclass makes this a task."""
        with self.time(stage):
            return work()
