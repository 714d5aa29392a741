"""Know a file by its content: its SHA-256, which no name, date or copy changes."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from threading import Event

from upath import UPath

from erf_tfd.errors import TransientError, read_error
from erf_tfd.media.isolation import iterate_in_subprocess
from erf_tfd.media.source import Source

CHUNK_BYTES = 4 * 2**20


def with_digests(source: Source, copy: Source, stop: Event | None = None) -> Source:
    """Hash a source's local copy, in a process that can be killed if its disk hangs."""
    *_, digest = iterate_in_subprocess(_hash, copy.path, stop=stop)
    sidecar_digest = None
    if copy.sidecar:
        *_, sidecar_digest = iterate_in_subprocess(_hash, copy.sidecar, stop=stop)
    return replace(source, digest=digest, sidecar_digest=sidecar_digest)


def require_unchanged(source: Source, stop: Event | None = None) -> None:
    """Refuse a file that was written to while it was read, whose digest is of other content."""
    now = source.restamped()
    if now.stamps != source.stamps and with_digests(now, now, stop).content != source.content:
        raise TransientError("the file changed while it was read")


def _hash(path: UPath) -> Iterator[str | None]:
    """Yield the digest last. None only shows that reading goes on."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            for _ in range(0, path.stat().st_size, CHUNK_BYTES):  # A device may have no end.
                digest.update(file.read(CHUNK_BYTES))
                yield None
    except OSError as error:
        raise read_error(error) from error
    yield digest.hexdigest()
