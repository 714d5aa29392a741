"""The results so far, so that no run scores what an earlier one did.

Each shard's results are written as it ends. Once a run has reported, they become one file.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from erf_tfd.datasets.file_filter import Reasons
from erf_tfd.datasets.listing import Video
from erf_tfd.errors import foreign_file_error
from erf_tfd.feature_cache.keys import result_key, scoring_key
from erf_tfd.media.source import Source
from erf_tfd.outputs.tables import RESULTS_FILE, SEGMENTS_SCHEMA, Origin, Outcome, Retry, as_parquet
from erf_tfd.result import RESULT_FIGURES, Result, Segment
from erf_tfd.runtime.garbage import collector_paused
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.storage.paths import (
    N_READERS,
    RANDOM_NAME,
    list_folder,
    printable,
    remove,
    write_atomically,
)

FOLDER, REPORTED_FILE = "journal", "reported.parquet"
REASONS_FILE = ".sifted.parquet"
PROPOSAL_COLUMNS = ("proposals", "merged_proposals")
SEGMENT_FIELDS = [*SEGMENTS_SCHEMA.remove(0)]
SEGMENT_LIST = pa.list_(pa.struct(SEGMENT_FIELDS))
VERSION_1_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("key", "error", "retry", "verdict")),
        ("finished_at", pa.timestamp("ms", "UTC")),
        *((name, pa.float64()) for name in RESULT_FIGURES),
        ("notes", pa.list_(pa.string())),
        ("timeline", pa.list_(pa.string())),
        ("thumbnails", pa.list_(pa.binary())),
        ("segments", pa.list_(pa.struct(SEGMENT_FIELDS[:4]))),
        *((name, pa.large_list(pa.float64())) for name in PROPOSAL_COLUMNS),
    ]
)
SCHEMA = pa.schema(
    [
        *(
            column.with_type(SEGMENT_LIST) if column.name == "segments" else column
            for column in VERSION_1_SCHEMA
        ),
        *((name, pa.string()) for name in ("scorer", "model_id", "source", "name")),
        *((name, pa.string()) for name in ("digest", "sidecar_digest")),
        ("n_bytes", pa.int64()),
        ("removed", pa.bool_()),
        ("previews", pa.list_(pa.binary())),
        ("candidates", SEGMENT_LIST),
    ],
    {"erf_tfd.journal_format": "2"},
)
REASONS_SCHEMA = pa.schema([("key", pa.string()), ("reason", pa.string())])
ROWS_PER_GROUP = 4096


@dataclass(frozen=True, slots=True)
class JournalEntry:
    """A row of the journal."""

    origin: Origin
    path: str | None
    content: tuple[str | None, str | None]
    result: Result
    error: str | None
    finished_at: datetime
    retry: Retry | None
    is_new: bool
    timeline: tuple[str, ...]
    thumbnails: tuple[bytes, ...]
    previews: tuple[bytes, ...]
    is_removed: bool
    """The last run reported it as removed."""

    @property
    def name(self) -> str:
        return self.origin.name

    def may_have_moved_to(self, path: str) -> bool:
        """Tell a move from a second upload: once it was missed, it must keep its file name."""
        return not self.is_removed or path.rpartition("/")[2] == str(self.path).rpartition("/")[2]

    def outcome(self, video: Video) -> Outcome:
        if not video.source.digest:
            digest, sidecar_digest = self.content
            source = replace(video.source, digest=digest, sidecar_digest=sidecar_digest)
            video = replace(video, source=source)
        rest = (self.finished_at, self.retry, self.is_new, self.timeline, self.thumbnails)
        return Outcome(video, self.result, self.error, False, *rest, self.previews)

    def as_removed(self, video: Video) -> Outcome:
        return replace(self.outcome(video), removed=self.origin, is_new=False, previews=())


class Journal:
    def __init__(self, out: UPath, model_id: str) -> None:
        self._folder, self.model_id = out / FOLDER, model_id

    def key(self, source: Source) -> str:
        return result_key(source, self.model_id)

    def origin(self, outcome: Outcome) -> Origin:
        source, name = outcome.video.source, outcome.video.name
        if outcome.removed:
            return outcome.removed._replace(name=name)
        n_bytes = source.stamp.n_bytes if source.stamp else None
        scorer = scoring_key(source, self.model_id)
        return Origin(self.key(source), scorer, self.model_id, n_bytes, name)

    @collector_paused()
    def read(self) -> list[JournalEntry]:
        """Every entry, under any model, with the latest last."""
        entries, paths = [], list_folder(self._folder, REPORTED_FILE) + self.parts()
        files = map_in_threads(lambda path: _read(path, SCHEMA, VERSION_1_SCHEMA), paths, N_READERS)
        for path, batches in zip(paths, files, strict=True):
            is_new = path.name != REPORTED_FILE
            rows: Iterator[dict[str, Any]] = (row for batch in batches for row in _rows(batch))
            if batches and "source" not in batches[0].schema.names and not is_new:
                rows = _with_names(rows, self._folder.parent / RESULTS_FILE)
            entries += [_entry(row, is_new) for row in rows]
        return sorted(entries, key=lambda entry: (entry.finished_at, not entry.is_new))

    def add(self, outcomes: Sequence[Outcome]) -> None:
        self._write(f"{uuid4().hex}.parquet", outcomes)

    def close(self, outcomes: Sequence[Outcome]) -> None:
        """Replace the journal's entries with these, marked as reported."""
        parts = self.parts()
        self._write(REPORTED_FILE, outcomes)
        deque(map_in_threads(remove, parts, N_READERS), maxlen=0)

    def parts(self) -> list[UPath]:
        """The files of shards that no run has reported yet."""
        return list_folder(self._folder, f"{RANDOM_NAME}.parquet")

    def _write(self, name: str, outcomes: Sequence[Outcome]) -> None:
        file = pa.BufferOutputStream()
        with pq.ParquetWriter(file, SCHEMA, use_dictionary=False, write_page_checksum=True) as out:
            for start in range(0, len(outcomes), ROWS_PER_GROUP):
                rows = [self._row(outcome) for outcome in outcomes[start : start + ROWS_PER_GROUP]]
                out.write_table(pa.Table.from_pylist(rows, SCHEMA))
        write_atomically(self._folder / name, memoryview(file.getvalue()))

    def _row(self, outcome: Outcome) -> dict[str, Any]:
        result, source = outcome.result, outcome.video.source
        row = vars(outcome) | vars(result) | self.origin(outcome)._asdict()
        row |= {"source": printable(source.path), "removed": bool(outcome.removed)}
        row |= {"digest": source.digest, "sidecar_digest": source.sidecar_digest}
        row["segments"] = [vars(segment) for segment in result.segments]
        row["candidates"] = [vars(segment) for segment in result.candidates]
        return row | {name: getattr(result, name).ravel() for name in PROPOSAL_COLUMNS}


def read_reasons(out: UPath) -> Reasons:
    paths = list_folder(out / FOLDER, REASONS_FILE)
    batches = (batch for path in paths for batch in _read(path, REASONS_SCHEMA))
    return {row["key"]: row["reason"] for batch in batches for row in batch.to_pylist()}


def write_reasons(out: UPath, reasons: Reasons) -> None:
    table = pa.table([[*reasons], [*reasons.values()]], schema=REASONS_SCHEMA)
    write_atomically(out / FOLDER / REASONS_FILE, as_parquet(table))


def _read(path: UPath, *schemas: pa.Schema) -> list[pa.RecordBatch]:
    """Read a journal file. A damaged one has no rows, and another program's is refused."""
    content = path.read_bytes()
    if not b"PAR1".startswith(content[:4].rstrip(b"\0")):
        raise foreign_file_error(path)
    with suppress(pa.ArrowException, OSError):
        journal = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        if any(map(journal.schema_arrow.equals, schemas)):
            return list(journal.iter_batches(ROWS_PER_GROUP, use_threads=False))
        if b"erf_tfd.journal_format" not in (journal.schema_arrow.metadata or {}):
            raise foreign_file_error(path)
    return []


def _with_names(rows: Iterator[dict[str, Any]], results: UPath) -> Iterator[dict[str, Any]]:
    """Add what version 1 kept only in the results table, whose rows are in the same order."""
    known: dict[object, deque[dict[str, Any]]] = {}
    with suppress(FileNotFoundError, pa.ArrowException):
        for row in pq.ParquetFile(pa.BufferReader(results.read_bytes())).read().to_pylist():
            named = {"source": row["source"], "name": row["video"], "model_id": row["model_id"]}
            known.setdefault((row["scored_at"], row["fake_probability"]), deque()).append(named)
    for row in rows:
        same = known.get((row["finished_at"], row["fake_probability"]))
        yield row | same.popleft() if same else row


def _rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    rows = batch.drop_columns(PROPOSAL_COLUMNS).to_pylist()
    for name in PROPOSAL_COLUMNS:
        values, offsets = np.asarray(batch[name].values), batch[name].offsets.to_pylist()
        for row, (start, end) in zip(rows, pairwise(offsets), strict=True):
            row[name] = values[start:end].reshape(-1, 3)
    return rows


def _segment(fields: dict[str, Any]) -> Segment:
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Segment(**fields)


def _entry(row: dict[str, Any], is_new: bool) -> JournalEntry:
    result = Result(
        **{name: row[name] for name in ("verdict", *RESULT_FIGURES, *PROPOSAL_COLUMNS)},
        segments=tuple(map(_segment, row["segments"])),
        candidates=tuple(map(_segment, row.get("candidates", ()))),
        notes=tuple(row["notes"]),
    )
    kept = {name: row[name] for name in ("error", "finished_at", "retry")}
    kept |= {name: tuple(row.get(name, ())) for name in ("timeline", "thumbnails", "previews")}
    kept["is_removed"] = row.get("removed", False)
    origin = Origin._make(map(row.get, Origin._fields))
    content = row.get("digest"), row.get("sidecar_digest")
    return JournalEntry(origin, row.get("source"), content, result, is_new=is_new, **kept)
