"""The tables `results`, `segments` and `skipped`."""

import csv
import heapq
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from erf_tfd.datasets.listing import Video
from erf_tfd.result import RESULT_FIGURES, Result
from erf_tfd.storage.paths import printable

RESULTS_FILE, RESULTS_CSV = "results.parquet", "results.csv"
SEGMENTS_FILE, SEGMENTS_CSV = "segments.parquet", "segments.csv"
RESULTS_JSONL, SKIPPED_FILE = "results.jsonl", "skipped.csv"
FORMAT_KEY = "erf_tfd.results_format"
FORMAT_METADATA = {FORMAT_KEY: "1"}
RESULTS_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("video", "source", "model_id")),
        ("scored_at", pa.timestamp("ms", "UTC")),
        *((name, pa.string()) for name in ("status", "error", "verdict")),
        *((name, pa.float64()) for name in RESULT_FIGURES),
        ("n_segments", pa.int64()),
        ("notes", pa.string()),
        *((name, pa.bool_()) for name in ("removed", "new")),
        ("duplicate_of", pa.string()),
    ],
    FORMAT_METADATA,
)
SEGMENTS_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("video", "modality")),
        *((name, pa.float64()) for name in ("start_seconds", "end_seconds", "score")),
        ("track", pa.int32()),
        ("channels", pa.list_(pa.int32())),
        ("box", pa.list_(pa.float64())),
    ],
    FORMAT_METADATA,
)

Retry = Literal["passing error", "decoder lost"]


class Origin(NamedTuple):
    """The file and the model that a result is of, as the journal has them."""

    key: str
    scorer: str | None
    model_id: str | None
    n_bytes: int | None
    name: str


@dataclass(frozen=True)
class Outcome:
    """What a run made of one video."""

    video: Video
    result: Result
    error: str | None
    extracted: bool
    finished_at: datetime
    retry: Retry | None = None
    """Why the next run is to try this video again, unasked."""
    is_new: bool = True
    """No finished run has reported it yet."""
    timeline: tuple[str, ...] = ()
    """The frame scores, as the report draws them."""
    thumbnails: tuple[bytes, ...] = ()
    """Once they are made, a JPEG or no bytes for each segment."""
    previews: tuple[bytes, ...] = ()
    """Once they are made, a short MP4 or no bytes for each segment."""
    removed: Origin | None = None
    """Set for an earlier run's result whose video is no longer there, or no longer an input."""

    def as_copy(self) -> "Outcome":
        """Date it now, as the result of a further file, which so comes after its original."""
        return replace(self, extracted=False, finished_at=datetime.now(UTC), is_new=True)


def most_suspicious(outcomes: Sequence[Outcome], n_most: int) -> list[Outcome]:
    scored = (outcome for outcome in outcomes if outcome.result.fake_probability is not None)
    return heapq.nlargest(n_most, scored, key=lambda outcome: outcome.result.fake_probability or 0)


def find_duplicates(outcomes: Sequence[Outcome]) -> list[str | None]:
    """Give each video's `duplicate_of`: the name of the first that came with the same content."""
    first: dict[object, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.finished_at):
        if outcome.video.source.digest and not outcome.removed:
            first.setdefault(outcome.video.source.content, outcome)
    originals = (o if o.removed else first.get(o.video.source.content, o) for o in outcomes)
    return [None if a is b else a.video.name for a, b in zip(originals, outcomes, strict=True)]


def without_duplicates(outcomes: Sequence[Outcome]) -> list[Outcome]:
    pairs = zip(outcomes, find_duplicates(outcomes), strict=True)
    return [outcome for outcome, original in pairs if not original]


def results_table(outcomes: Sequence[Outcome], model_id: str) -> pa.Table:
    rows = [
        {
            "video": outcome.video.name,
            "source": printable(outcome.video.source.path),
            "model_id": outcome.removed.model_id if outcome.removed else model_id,
            "scored_at": outcome.finished_at,
            "status": "failed" if outcome.error else "ok",
            "error": outcome.error,
            **outcome.result.to_dict(),
            "removed": bool(outcome.removed),
            "new": outcome.is_new,
            "duplicate_of": original,
        }
        for outcome, original in zip(outcomes, find_duplicates(outcomes), strict=True)
    ]
    return pa.Table.from_pylist(rows, RESULTS_SCHEMA)


def segments_table(outcomes: Sequence[Outcome]) -> pa.Table:
    rows = [
        {"video": outcome.video.name, **vars(segment)}
        for outcome in outcomes
        for segment in outcome.result.segments
    ]
    return pa.Table.from_pylist(rows, SEGMENTS_SCHEMA)


def skipped_table(skipped: Mapping[UPath, str]) -> pa.Table:
    return pa.table({"source": [*map(printable, skipped)], "reason": [*skipped.values()]})


def as_parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


def as_jsonl(results: pa.Table, outcomes: Sequence[Outcome]) -> bytes:
    """Write a line of JSON for each row of the results, with its segments."""
    rows = (row for batch in results.to_batches(4096) for row in batch.to_pylist())
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return b"".join(
        orjson.dumps(row | {"segments": outcome.result.segments}, option=options)
        for row, outcome in zip(rows, outcomes, strict=True)
    )


def as_csv(table: pa.Table) -> bytes:
    """Write CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    writer = csv.writer(file := io.StringIO())
    writer.writerow(table.column_names)
    writer.writerows(zip(*(_cells(column).to_pylist() for column in table.columns), strict=True))
    return file.getvalue().encode()


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), " ")
    if pa.types.is_timestamp(column.type):
        return pc.strftime(column.cast(pa.timestamp("ms")), "%Y-%m-%d %H:%M:%S+00:00")
    if pa.types.is_string(column.type):
        return pc.replace_substring_regex(column, r"^([\s\v\pZ]*[=+\-@]|[\t\r])", r"'\1")
    return column
