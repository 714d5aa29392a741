"""Remember each file's digest by its stamp, so that an unchanged file is not read again."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from erf_tfd.core.clock import MODALITIES
from erf_tfd.feature_cache.keys import file_key
from erf_tfd.feature_cache.parquet import UNREADABLE, list_shards
from erf_tfd.media.source import FaceMode, Source
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.storage.paths import N_READERS, Stamp, locate, write_atomically

FOLDER = "digests"
STAMP_COLUMNS = (("bytes", pa.int64()), ("version", pa.string()), ("changed", pa.string()))
SCHEMA = pa.schema(
    [
        *((name, pa.binary()) for name in ("source", "sidecar")),  # A name may not be UTF-8.
        *((f"{of}_{name}", kind) for of in ("source", "sidecar") for name, kind in STAMP_COLUMNS),
        *((name, pa.string()) for name in ("key", "digest", "sidecar_digest", "face", "reader")),
        ("is_first", pa.bool_()),
        ("seen_at_ns", pa.int64()),
        ("revised", pa.string()),
    ],
    {"erf_tfd.digests_format": "1"},
)


class DigestRecord(NamedTuple):
    """A row of the memo: what was at a path, and how it was read."""

    source: bytes
    sidecar: bytes | None
    source_bytes: int
    source_version: str
    source_changed: str
    sidecar_bytes: int | None
    sidecar_version: str | None
    sidecar_changed: str | None
    key: str
    digest: str
    sidecar_digest: str | None
    face: FaceMode
    reader: str
    is_first: bool
    """Version 1's entries for a path are taken to be of the first content seen there."""
    seen_at_ns: int
    revised: str | None
    """`Source.revised`, joined by spaces."""

    def as_source(self) -> Source:
        return Source(
            locate(os.fsdecode(self.source)),
            locate(os.fsdecode(self.sidecar)) if self.sidecar else None,
            self.face,
            stamp=Stamp._make(self[2:5]),
            sidecar_stamp=None if self.sidecar_bytes is None else Stamp._make(self[5:8]),
            reader=self.reader,
            digest=self.digest,
            sidecar_digest=self.sidecar_digest,
            revised=None
            if self.revised is None
            else tuple(m for m in MODALITIES if m in self.revised),
        )


class Memo:
    def __init__(self, root: UPath) -> None:
        self._folder = root / FOLDER
        # With no name, the table spills to a temporary file.
        self._table, self._lock = sqlite3.connect("", check_same_thread=False), Lock()
        self._table.execute(f"CREATE TABLE seen ({', '.join(DigestRecord._fields)})")
        for columns in ("source", "digest", "source_version"):
            self._table.execute(f"CREATE INDEX by_{columns} ON seen ({columns})")
        for records in map_in_threads(read_digest_records, list_shards(self._folder), N_READERS):
            self._index(records)

    def recall(self, source: Source) -> Source:
        """Add a source's digests and revisions, if its files have not changed since."""
        if (seen := self.latest(str(source.path))) and seen.key == file_key(source):
            source = replace(source, digest=seen.digest, sidecar_digest=seen.sidecar_digest)
            if seen.revised is not None and (then := seen.as_source()).view == source.view:
                return replace(source, revised=then.revised)
        return source

    def note(self, sources: Iterable[Source]) -> None:
        """Store the sources that have digests, and are new, changed or newly examined."""
        records = []
        for source in {str(s.path): s for s in sources if s.digest}.values():
            seen, key = self.latest(str(source.path)), file_key(source)
            revised = None if source.revised is None else " ".join(source.revised)
            reading = key, source.face, source.reader
            is_known = seen and (seen.key, seen.face, seen.reader) == reading
            if not (seen and is_known and revised in (None, seen.revised)):
                paths = (path and os.fsencode(str(path)) for path in (source.path, source.sidecar))
                stamps = (part for stamp in source.stamps for part in stamp or [None] * 3)
                rest = (key, *source.content, source.face, source.reader, not seen, time.time_ns())
                records.append(DigestRecord._make((*paths, *stamps, *rest, revised)))
        if records:
            write_digest_records(self._folder, records)
            self._index(records)

    def latest(self, path: str) -> DigestRecord | None:
        return self._one("source = ? ORDER BY seen_at_ns DESC", os.fsencode(path))

    def has_stamp(self, stamp: Stamp) -> bool:
        """Whether any file had this size and date, as one that was moved still has."""
        return bool(self._one("source_bytes = ? AND source_version = ?", *stamp[:2]))

    def first_records(self, digest: str | None) -> Iterator[Source]:
        """The files under whose names version 1 may have cached this content."""
        with self._lock:
            found = self._table.execute(
                "SELECT * FROM seen WHERE digest = ? AND is_first", [digest]
            )
            rows = found.fetchall()
        return (DigestRecord(*row).as_source() for row in rows)

    def _one(self, condition: str, *values: object) -> DigestRecord | None:
        with self._lock:
            found = self._table.execute(f"SELECT * FROM seen WHERE {condition} LIMIT 1", values)
            return DigestRecord(*row) if (row := found.fetchone()) else None

    def _index(self, records: Sequence[DigestRecord]) -> None:
        with self._lock, self._table:
            marks = ", ".join("?" * len(DigestRecord._fields))
            self._table.executemany(f"INSERT INTO seen VALUES ({marks})", records)


def read_digest_records(path: UPath) -> list[DigestRecord]:
    """Read one file of the memo. A damaged one has no records, and its videos are read again."""
    file = pa.BufferReader(path.read_bytes())
    with suppress(*UNREADABLE):
        table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
        if table.schema.equals(SCHEMA):
            return [DigestRecord(**row) for row in table.to_pylist()]
    return []


def write_digest_records(folder: UPath, records: Sequence[DigestRecord]) -> None:
    table = pa.Table.from_pylist([record._asdict() for record in records], SCHEMA)
    pq.write_table(table, file := pa.BufferOutputStream(), write_page_checksum=True)
    write_atomically(folder / f"{uuid4().hex}.parquet", memoryview(file.getvalue()))
