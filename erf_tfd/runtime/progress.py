"""Progress on stderr: a bar on a terminal, and a plain line now and then in a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

T = TypeVar("T")
LOG_EVERY_SECONDS = 20
DRAWS_PER_SECOND = 4

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress(
    title: str, total: int | None, quiet_if_brief: bool = False
) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the number of items just finished.

    A lesser step is `quiet_if_brief`: it leaves no bar behind, and logs nothing if it ends soon.
    """
    bar = Progress(
        SpinnerColumn("line") if console.options.ascii_only else SpinnerColumn(finished_text="✓"),
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[state]}", markup=False),
        console=console,
        refresh_per_second=DRAWS_PER_SECOND,
        transient=quiet_if_brief,
        disable=not console.is_terminal or total == 0,
    )
    task = bar.add_task(title, total=total, state=describe(0, total, 0))
    started = shown_at = time.monotonic()
    interval, n_done = 1 / DRAWS_PER_SECOND if console.is_terminal else LOG_EVERY_SECONDS, 0

    def advance(n_items: int) -> None:
        nonlocal n_done, shown_at
        n_done, now = n_done + n_items, time.monotonic()
        if now - shown_at > interval or (n_done == total and not quiet_if_brief):
            state, shown_at = describe(n_done, total, now - started), now
            bar.update(task, completed=n_done, state=state)
            if not console.is_terminal:
                console.print(f"{title}: {state}")

    with bar:
        yield advance
        bar.update(
            task, completed=n_done, state=describe(n_done, total, time.monotonic() - started)
        )


def track(
    items: Iterable[T], title: str, total: int | None, quiet_if_brief: bool = False
) -> Iterator[T]:
    with progress(title, total, quiet_if_brief) as advance:
        for item in items:
            yield item
            advance(1)


def describe(n_done: int, total: int | None, seconds: float) -> str:
    """Describe progress. The rate is over all of the work so far, because shards end in bursts."""
    parts = [f"{n_done:,} of {total:,}" if total else f"{n_done:,}" if n_done else ""]
    if n_done and seconds:
        rate = n_done / seconds
        parts.append(f"{rate:,.1f} a second" if rate >= 1 else f"{1 / rate:,.1f} s each")
        if total and n_done < total:
            parts.append(f"{timedelta(seconds=round((total - n_done) / rate))} left")
    return ", ".join(parts)


def escape_controls(text: str) -> str:
    """Escape control characters, so that a file's name cannot move the cursor or start a line."""
    return text if text.isprintable() else repr(text)
