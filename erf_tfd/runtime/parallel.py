"""Work ahead of a consumer, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat, takewhile
from threading import Event
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_END = object()


def results_in_order(submissions: Iterator[Any], n_ahead: int) -> Iterator[Any]:
    """Yield the results of futures that start as they are drawn, `n_ahead` at a time."""
    pending = deque(islice(submissions, n_ahead))
    while pending:
        result = pending.popleft().result()
        pending.extend(islice(submissions, 1))
        yield result


def read_ahead(items: Iterator[T], n_ahead: int) -> Generator[T, None, None]:
    """Draw items on a thread. Once this is closed, that thread has let go of them."""
    with ThreadPoolExecutor(1) as pool:
        submissions = (pool.submit(next, items, _END) for _ in repeat(None))
        yield from takewhile(lambda item: item is not _END, results_in_order(submissions, n_ahead))


def map_in_threads(
    work: Callable[[T], R], items: Iterable[T], n_threads: int, stop: Event | None = None
) -> Generator[R, None, None]:
    """Map in order, on threads. It sets `stop` at the end, so work in flight can give up."""
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from results_in_order((pool.submit(work, item) for item in items), 2 * n_threads)
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
