"""The stages of the pipeline, and the seconds spent in each."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

T = TypeVar("T")

Stage = Literal["fusion", "classification", "localization", "aggregation"]
"""What follows the cache."""


class Stopwatch:
    """Adds up one worker's seconds by name."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def time(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - start

    def iterate(self, name: str, items: Iterable[T]) -> Iterator[T]:
        """Count the time taken to produce the items, and not the time taken to use them."""
        iterator = iter(items)
        while True:
            with self.time(name):
                item = next(iterator, None)
            if item is None:
                return
            yield item

    def run(self, stage: Stage, work: Callable[[], T]) -> T:
        """Do a stage's work. Under Prefect, a subclass makes this a task."""
        with self.time(stage):
            return work()
