"""Go back to the files of flagged videos, after they were scored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from threading import Event
from typing import Any, Literal, TypeVar

from joblib import cpu_count

from erf_tfd.errors import MediaError
from erf_tfd.media.source import Source
from erf_tfd.outputs.tables import Outcome
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import console, escape_controls, with_progress
from erf_tfd.storage.paths import with_read_ahead

T = TypeVar("T")


def reread(
    read: Callable[[Source, Outcome, Event], T],
    outcomes: Sequence[Outcome],
    title: str,
    workers: int | None,
) -> Iterator[T | None]:
    """Call `read` on each video's file. It gives None for one that can no longer be read."""
    stop = Event()

    def attempt(outcome: Outcome) -> T | None:
        source = outcome.video.source
        sidecar = source.sidecar and with_read_ahead(source.sidecar)
        try:
            return read(
                replace(source, path=with_read_ahead(source.path), sidecar=sidecar), outcome, stop
            )
        except MediaError as error:
            console.print(escape_controls(f"{title}: left out {outcome.video.name}: {error}"))
            return None

    with closing(map_in_threads(attempt, outcomes, workers or cpu_count(), stop)) as found:
        yield from with_progress(found, title, len(outcomes), quiet_if_brief=True)


def attach(
    field: Literal["thumbnails", "previews"],
    make: Callable[[Source, Outcome, Event], tuple[bytes, ...]],
    outcomes: Sequence[Outcome],
    chosen: Sequence[Outcome],
    workers: int | None,
) -> list[Outcome]:
    """Fill a field of the chosen outcomes where it is empty, and empty it in the others."""
    kept: dict[int, Any] = {id(outcome): getattr(outcome, field) for outcome in chosen}
    waiting = [o for o in outcomes if kept.get(id(o)) == () and not o.removed]
    for outcome, made in zip(waiting, reread(make, waiting, field.title(), workers), strict=True):
        kept[id(outcome)] = made or ()
    return [
        replace(o, **{field: kept.get(id(o), ())}) if getattr(o, field) or id(o) in kept else o
        for o in outcomes
    ]
