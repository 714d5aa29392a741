"""The results so far, so that no run scores what an earlier one did.

Each shard's results are written as it ends. Once a run has reported, they become one file.
"""

import hashlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from itertools import pairwise
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from erf_tfd.datasets.inputs import Video
from erf_tfd.feature_cache.keys import EXTRACTION_VERSION
from erf_tfd.outputs.tables import SEGMENTS_SCHEMA, Outcome
from erf_tfd.parallel import in_threads
from erf_tfd.result import RESULT_FIGURES, Result, Segment
from erf_tfd.storage import N_READERS, RANDOM_NAME, list_folder, remove, write_atomically

FOLDER, REPORTED_FILE = "journal", "reported.parquet"
PROPOSAL_COLUMNS = ("proposals", "merged_proposals")
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("key", "error", "retry", "verdict")),
        ("finished_at", pa.timestamp("ms", "UTC")),
        *((name, pa.float64()) for name in RESULT_FIGURES),
        ("notes", pa.list_(pa.string())),
        ("timeline", pa.list_(pa.string())),
        ("thumbnails", pa.list_(pa.binary())),
        ("segments", pa.list_(pa.struct(SEGMENTS_SCHEMA.remove(0)))),
        *((name, pa.large_list(pa.float64())) for name in PROPOSAL_COLUMNS),
    ],
    {"erf_tfd.journal_format": "1"},
)
ROWS_PER_GROUP = 4096


class Journal:
    def __init__(self, out: UPath, model_id: str) -> None:
        self._folder = out / FOLDER
        self._scorer = (model_id, version("erf-tfd"), EXTRACTION_VERSION)

    def key(self, video: Video) -> str:
        source = video.source
        sidecar = source.sidecar and (source.sidecar.name, source.sidecar_stamp)
        parts = (self._scorer, str(source.path), source.stamp, sidecar, source.view)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

    def read(self, videos: Sequence[Video]) -> list[Outcome | None]:
        """Each video's latest outcome under this model, if it has not changed since."""
        places = {self.key(video): index for index, video in enumerate(videos)}
        outcomes: list[Outcome | None] = [None] * len(videos)
        paths = self._files()
        for path, batches in zip(paths, in_threads(_read, paths, N_READERS), strict=True):
            for row in (row for batch in batches for row in _rows(batch)):
                if (index := places.get(row["key"])) is None:
                    continue
                if not (known := outcomes[index]) or known.finished_at < row["finished_at"]:
                    outcomes[index] = _outcome(videos[index], row, path.name != REPORTED_FILE)
        return outcomes

    def add(self, outcomes: Sequence[Outcome]) -> None:
        self._write(f"{uuid4().hex}.parquet", outcomes)

    def close(self, outcomes: Sequence[Outcome]) -> None:
        """Keep these alone, and as reported."""
        if parts := [path for path in self._files() if path.name != REPORTED_FILE]:
            self._write(REPORTED_FILE, outcomes)
            deque(in_threads(remove, parts, N_READERS), maxlen=0)

    def _files(self) -> list[UPath]:
        patterns = (REPORTED_FILE, f"{RANDOM_NAME}.parquet")
        return [path for pattern in patterns for path in list_folder(self._folder, pattern)]

    def _write(self, name: str, outcomes: Sequence[Outcome]) -> None:
        file = pa.BufferOutputStream()
        with pq.ParquetWriter(file, SCHEMA, use_dictionary=False, write_page_checksum=True) as out:
            for start in range(0, len(outcomes), ROWS_PER_GROUP):
                rows = [self._row(outcome) for outcome in outcomes[start : start + ROWS_PER_GROUP]]
                out.write_table(pa.Table.from_pylist(rows, SCHEMA))
        write_atomically(self._folder / name, memoryview(file.getvalue()))

    def _row(self, outcome: Outcome) -> dict[str, Any]:
        result = outcome.result
        row = vars(outcome) | vars(result) | {"key": self.key(outcome.video)}
        row["segments"] = [asdict(segment) for segment in result.segments]
        return row | {name: getattr(result, name).ravel() for name in PROPOSAL_COLUMNS}


def _read(path: UPath) -> list[pa.RecordBatch]:
    """A damaged file's videos are simply scored again."""
    file = pa.BufferReader(path.read_bytes())
    with suppress(pa.ArrowException, OSError):
        journal = pq.ParquetFile(file, page_checksum_verification=True)
        if journal.schema_arrow.equals(SCHEMA):
            return list(journal.iter_batches(ROWS_PER_GROUP, use_threads=False))
    return []


def _rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    rows = batch.drop_columns(PROPOSAL_COLUMNS).to_pylist()
    for name in PROPOSAL_COLUMNS:
        values, offsets = np.asarray(batch[name].values), batch[name].offsets.to_pylist()
        for row, (start, end) in zip(rows, pairwise(offsets), strict=True):
            row[name] = values[start:end].reshape(-1, 3)
    return rows


def _outcome(video: Video, row: dict[str, Any], is_new: bool) -> Outcome:
    result = Result(
        **{name: row[name] for name in ("verdict", *RESULT_FIGURES, *PROPOSAL_COLUMNS)},
        segments=tuple(Segment(**segment) for segment in row["segments"]),
        notes=tuple(row["notes"]),
    )
    kept = {name: row[name] for name in ("error", "finished_at", "retry")}
    kept |= {name: tuple(row[name]) for name in ("timeline", "thumbnails")}
    return Outcome(video, result, extracted=False, is_new=is_new, **kept)
