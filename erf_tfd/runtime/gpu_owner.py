"""The one thread that drives a GPU, and batches what other threads ask of it.

Starting a layer costs Python as much for one clip as for many. So whatever has gathered during one
batch makes the next, and nothing ever waits for a batch to fill.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from traceback import clear_frames
from typing import Any, Protocol, TypeVar

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

R = TypeVar("R")

BATCH_FRAMES = 8192
LENGTH_RATIO = 1.5
"""A batch takes what is at most so many times longer or shorter than its oldest item."""
SHORT_FRAMES = 128
"""Anything shorter counts as this long: its padding costs less than another batch would."""
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which plans again for each new shape."""


class Work(Hashable, Protocol):
    """Gives a result for each item. The items of equal works can share a batch."""

    @property
    def name(self) -> str: ...

    def __call__(self, items: list[Any]) -> list[Any]: ...


@dataclass(frozen=True, eq=False)
class _Request:
    work: Work
    item: Any
    n_frames: int
    result: Future = field(default_factory=Future)


class GpuOwner:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        """The thread's time, by the work's name."""
        self.batch_sizes: dict[str, Counter[int]] = defaultdict(Counter)
        self._thread = ThreadPoolExecutor(1, "gpu")
        self._waiting: list[_Request] = []
        self._most_frames: dict[str, int] = {}

    def call(self, function: Callable[..., R], *arguments: Any) -> R:
        """Call a function on the owner's thread, in its turn."""
        return self._thread.submit(self._run, function.__name__, function, *arguments).result()

    def call_in_batch(self, work: Work, item: Any, n_frames: int) -> Any:
        """Get one item's result. Out of memory, its batch is halved until the item is alone."""
        self._waiting.append(request := _Request(work, item, max(n_frames, SHORT_FRAMES)))
        self._thread.submit(self._serve, request.result)
        return request.result.result()

    def _serve(self, result: Future) -> None:
        while not result.done():  # An earlier batch may have taken it along.
            batch = self._choose_batch()
            work = batch[0].work
            try:
                found = self._run(work.name, work, [request.item for request in batch])
            except Exception as error:
                if isinstance(error, torch.OutOfMemoryError) and batch[1:]:
                    self._most_frames[work.name] = _padded_frames(batch) // 2
                    continue
                for request in batch:
                    request.result.set_exception(error)
            else:
                self.batch_sizes[work.name][len(batch)] += 1
                for request, own in zip(batch, found, strict=True):
                    request.result.set_result(own)
            for request in batch:
                self._waiting.remove(request)

    def _choose_batch(self) -> list[_Request]:
        oldest, *others = self._waiting.copy()
        batch, limit = [oldest], self._most_frames.get(oldest.work.name, BATCH_FRAMES)
        for other in others:
            is_similar = 1 / LENGTH_RATIO <= other.n_frames / oldest.n_frames <= LENGTH_RATIO
            if (
                is_similar
                and other.work == oldest.work
                and _padded_frames([*batch, other]) <= limit
            ):
                batch.append(other)
        return batch

    def _run(self, name: str, function: Callable[..., R], *arguments: Any) -> R:
        start = time.perf_counter()
        try:
            with sdpa_kernel(ATTENTION):
                return function(*arguments)
        except torch.OutOfMemoryError as error:
            clear_frames(error.__traceback__)  # They would keep their tensors.
            raise
        finally:
            self.seconds[name] += time.perf_counter() - start


def _padded_frames(batch: list[_Request]) -> int:
    return len(batch) * max(request.n_frames for request in batch)


OWNERS = {"cuda": GpuOwner()}
"""By device type. On a CPU, each thread computes for itself."""


def call_on_device(device: torch.device, function: Callable[..., R], *arguments: Any) -> R:
    owner = OWNERS.get(device.type)
    return owner.call(function, *arguments) if owner else function(*arguments)
