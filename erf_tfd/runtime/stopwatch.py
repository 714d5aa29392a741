"""Time the stages of the pipeline."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event

from erf_tfd.errors import Stopped


class Stopwatch:
    """Adds up one worker's seconds by name. Once `stop` is set, no further work can begin."""

    def __init__(
        self, stop: Event | None = None, on_decoded: Callable[[float], None] = lambda _: None
    ) -> None:
        """`on_decoded` is told the seconds of each piece of a stream."""
        self.stop, self.on_decoded = stop or Event(), on_decoded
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
