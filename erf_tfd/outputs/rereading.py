"""Go back to the files of flagged videos, after they were scored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from threading import Event
from typing import Any, TypeVar

from joblib import cpu_count
from upath import UPath

from erf_tfd.errors import MediaError
from erf_tfd.media.source import Source
from erf_tfd.outputs.tables import Outcome
from erf_tfd.parallel import in_threads
from erf_tfd.progress import console, inert, track
from erf_tfd.storage import is_s3

T = TypeVar("T")

READ_AHEAD: dict[str, Any] = {"default_cache_type": "readahead", "default_block_size": 2**21}


def reread(
    read: Callable[[Source, Outcome, Event], T],
    outcomes: Sequence[Outcome],
    title: str,
    workers: int | None,
) -> Iterator[T | None]:
    """None for a file that can no longer be read. Its result stands, so that ends nothing."""
    stop = Event()

    def attempt(outcome: Outcome) -> T | None:
        source = outcome.video.source
        sidecar = source.sidecar and _buffered(source.sidecar)
        try:
            return read(
                replace(source, path=_buffered(source.path), sidecar=sidecar), outcome, stop
            )
        except MediaError as error:
            console.print(inert(f"{title}: left out {outcome.video.name}: {error}"))
            return None

    with closing(in_threads(attempt, outcomes, workers or cpu_count(), stop)) as found:
        yield from track(found, title, len(outcomes), quiet_if_brief=True)


def _buffered(path: UPath) -> UPath:
    """The decoder reads 32 kB at a time, and each read would be a request."""
    return UPath(path, **dict(path.storage_options) | READ_AHEAD) if is_s3(path) else path
