"""Download remote videos ahead of the decoder, which then reads each of their streams locally."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory
from threading import Event
from uuid import uuid4

from upath import UPath

from erf_tfd.errors import MediaError, Stopped, read_error
from erf_tfd.media.source import Source
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.storage.paths import is_local, writing

N_DOWNLOADS = 2
CHUNK_BYTES = 16 * 2**20


def local_copies(
    sources: Sequence[Source], is_needed: Callable[[Source], bool], stop: Event
) -> Generator[Source | MediaError, None, None]:
    """Yield each source's local copy, which lasts until the next is taken, or its error."""
    if all(is_local(source.path) for source in sources):
        yield from sources
        return
    with TemporaryDirectory(prefix="erf-tfd-") as scratch:

        def fetch(source: Source) -> Source | MediaError:
            try:
                if is_local(source.path) or not is_needed(source):
                    return source
                sidecar = source.sidecar and _download(source.sidecar, UPath(scratch), stop)
                path = _download(source.path, UPath(scratch), stop)
            except MediaError as error:
                return error
            return replace(source, path=path, sidecar=sidecar)

        for copy, source in zip(map_in_threads(fetch, sources, N_DOWNLOADS), sources, strict=True):
            yield copy
            if isinstance(copy, Source) and copy is not source:
                for path in filter(None, (copy.path, copy.sidecar)):
                    path.unlink()


def _download(path: UPath, folder: UPath, stop: Event) -> UPath:
    copy = folder / (uuid4().hex + path.suffix)
    with writing(copy), copy.open("wb") as file:
        for chunk in _chunks(path):
            if stop.is_set():
                raise Stopped
            file.write(chunk)
    return copy


def _chunks(path: UPath) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
    except Exception as error:  # Each layer of a network client has errors of its own.
        raise read_error(error) from error
