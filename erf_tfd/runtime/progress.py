"""Progress on stderr: a bar on a terminal, and a plain line now and then in a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

T = TypeVar("T")
LOG_EVERY_SECONDS = 20
DRAWS_PER_SECOND = 4

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


class Status(NamedTuple):
    done: float
    total: float | None
    text: str


@contextmanager
def showing(
    title: str, status: Callable[[float], Status], quiet_if_brief: bool = False
) -> Iterator[Callable[[], None]]:
    """Show `status` of the seconds elapsed. Give a function to call whenever it may have changed.

    A lesser step is `quiet_if_brief`: it leaves no bar behind, and logs nothing if it ends soon.
    """
    first = status(0)
    bar = Progress(
        SpinnerColumn("line") if console.options.ascii_only else SpinnerColumn(finished_text="✓"),
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=10),
        TimeElapsedColumn(),
        TextColumn("{task.fields[state]}", markup=False),
        console=console,
        refresh_per_second=DRAWS_PER_SECOND,
        transient=quiet_if_brief,
        disable=not console.is_terminal or first.total == 0,
    )
    task = bar.add_task(title, total=first.total, state=first.text)
    started = shown_at = time.monotonic()
    interval = 1 / DRAWS_PER_SECOND if console.is_terminal else LOG_EVERY_SECONDS

    def draw(is_logged: bool) -> None:
        now = status(time.monotonic() - started)
        bar.update(task, completed=now.done, total=now.total, state=now.text)
        if is_logged and not console.is_terminal:
            console.print(f"{title}: {now.text}")

    def refresh() -> None:
        nonlocal shown_at
        if (now := time.monotonic()) - shown_at > interval:
            shown_at = now
            draw(True)

    with bar:
        yield refresh
        draw(not quiet_if_brief and first.total != 0)


@contextmanager
def progress(
    title: str, total: int | None, quiet_if_brief: bool = False
) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the number of items just finished."""
    n_done = 0

    def status(seconds: float) -> Status:
        return Status(n_done, total, describe(n_done, total, seconds))

    def advance(n_items: int) -> None:
        nonlocal n_done
        n_done += n_items
        if n_done != total:  # The last is shown as the step ends.
            refresh()

    with showing(title, status, quiet_if_brief) as refresh:
        yield advance


def with_progress(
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
            parts.append(time_left(n_done, total, seconds))
    return ", ".join(parts)


def time_left(done: float, total: float, seconds: float) -> str:
    return f"{timedelta(seconds=round((total - done) * seconds / done))} left"


def escape_controls(text: str) -> str:
    """Escape control characters, so that a file's name cannot move the cursor or start a line."""
    return text if text.isprintable() else repr(text)
