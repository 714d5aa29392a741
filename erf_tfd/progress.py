"""Progress on stderr: a bar on a terminal, and a plain line now and then in a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

T = TypeVar("T")
LOG_EVERY_SECONDS = 20

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the number of items just finished."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal or total == 0) as bar:
        task, logged_at = bar.add_task(description, total=total), time.monotonic()

        def advance(n_items: int) -> None:
            nonlocal logged_at
            bar.advance(task, n_items)
            state = bar.tasks[0]
            due = state.finished or time.monotonic() - logged_at > LOG_EVERY_SECONDS
            if due and not console.is_terminal:
                left = state.time_remaining and f", {timedelta(seconds=state.time_remaining)} left"
                of_all = f" of {total}" if total else ""
                console.print(f"{description}: {state.completed:.0f}{of_all}{left or ''}")
                logged_at = time.monotonic()

        yield advance


def track(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)
