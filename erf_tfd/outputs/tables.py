"""`results` and `segments`."""

import heapq
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from erf_tfd.datasets.inputs import Video
from erf_tfd.result import RESULT_FIGURES, Result
from erf_tfd.storage import printable

FORMAT_METADATA = {"erf_tfd.results_format": "1"}
RESULTS_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("video", "source", "model_id")),
        ("scored_at", pa.timestamp("ms", "UTC")),
        *((name, pa.string()) for name in ("status", "error", "verdict")),
        *((name, pa.float64()) for name in RESULT_FIGURES),
        ("n_segments", pa.int64()),
        ("notes", pa.string()),
    ],
    FORMAT_METADATA,
)
SEGMENTS_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("video", "modality")),
        *((name, pa.float64()) for name in ("start_seconds", "end_seconds", "score")),
    ],
    FORMAT_METADATA,
)

Retry = Literal["passing error", "decoder lost"]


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


def most_suspicious(outcomes: Sequence[Outcome], n_most: int) -> list[Outcome]:
    scored = (outcome for outcome in outcomes if outcome.result.fake_probability is not None)
    return heapq.nlargest(n_most, scored, key=lambda outcome: outcome.result.fake_probability or 0)


def results_table(outcomes: Sequence[Outcome], model_id: str) -> pa.Table:
    rows = [
        {
            "video": outcome.video.name,
            "source": printable(outcome.video.source.path),
            "model_id": model_id,
            "scored_at": outcome.finished_at,
            "status": "failed" if outcome.error else "ok",
            "error": outcome.error,
            **outcome.result.to_dict(),
        }
        for outcome in outcomes
    ]
    return pa.Table.from_pylist(rows, RESULTS_SCHEMA)


def segments_table(outcomes: Sequence[Outcome]) -> pa.Table:
    rows = [
        {"video": outcome.video.name, **asdict(segment)}
        for outcome in outcomes
        for segment in outcome.result.segments
    ]
    return pa.Table.from_pylist(rows, SEGMENTS_SCHEMA)


def as_parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


def as_csv(table: pa.Table) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    frame: pd.DataFrame = table.to_pandas()
    for column in table.schema:
        if column.type == pa.string():
            text = frame[column.name].astype("string")
            frame[column.name] = text.str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
    return frame.to_csv(index=False, lineterminator="\r\n").encode()
