"""The Parquet format: one row for each stream of each video."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from erf_tfd.core.features import Features
from erf_tfd.core.tracks import Track
from erf_tfd.storage.paths import RANDOM_NAME, Stamp, list_folder, write_atomically

FORMAT_METADATA = {b"erf_tfd.feature_format": b"1"}
KEYS_METADATA = b"erf_tfd.keys"
"""The key column again, so that the footer alone says what a shard holds."""
TRACK_COLUMNS = [
    ("end_seconds", pa.float64()),
    ("damaged", pa.bool_()),
    ("present", pa.large_list(pa.bool_())),
    ("width", pa.int32()),
    ("features", pa.large_list(pa.float16())),
    ("track", pa.int32()),
    ("channels", pa.list_(pa.int32())),
    ("boxes", pa.large_list(pa.float32())),
]
SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("source", pa.string()),
        ("source_bytes", pa.int64()),
        ("source_version", pa.string()),
        *TRACK_COLUMNS,
        ("others", pa.list_(pa.struct(TRACK_COLUMNS))),
        ("notes", pa.list_(pa.string())),
    ]
)
VERSION_1_COLUMNS = SCHEMA.names[: SCHEMA.names.index("track")]
UNREADABLE = (pa.ArrowException, OSError, ValueError, LookupError)
"""What a damaged or vanished shard raises. Its entries are then simply extracted again."""


@dataclass(frozen=True)
class RowHeader:
    key: str
    source: str
    stamp: Stamp


@dataclass(frozen=True)
class CacheEntry:
    heading: RowHeader
    features: Features


def list_shards(folder: UPath) -> list[UPath]:
    return list_folder(folder, f"{RANDOM_NAME}.parquet")


def write_shard(folder: UPath, entries: Sequence[CacheEntry]) -> UPath:
    rows = [
        {
            "key": entry.heading.key,
            "source": entry.heading.source,
            "source_bytes": entry.heading.stamp.n_bytes,
            "source_version": entry.heading.stamp.version,
            **_track_columns(entry.features),
            "others": [*map(_track_columns, entry.features.others)],
            "notes": entry.features.notes,
        }
        for entry in entries
    ]
    return _write(folder, pa.Table.from_pylist(rows, SCHEMA))


def _track_columns(features: Features) -> dict[str, Any]:
    track = features.track
    return {
        "end_seconds": features.end_seconds,
        "damaged": features.damaged,
        "present": features.present,
        "width": features.values.shape[1],
        "features": features.values.ravel(),
        "track": track.number,
        "channels": track.channels,
        "boxes": None if track.boxes is None else track.boxes.ravel(),
    }


def copy_rows(path: UPath, rows: Sequence[int]) -> None:
    _write(path.parent, _open(path.read_bytes()).read().take(list(rows)))


def _write(folder: UPath, table: pa.Table) -> UPath:
    metadata = FORMAT_METADATA | {KEYS_METADATA: " ".join(table["key"].to_pylist()).encode()}
    file = pa.BufferOutputStream()
    pq.write_table(
        table.replace_schema_metadata(metadata),
        file,
        row_group_size=1,  # So that training can read one clip.
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )
    write_atomically(path := folder / f"{uuid4().hex}.parquet", memoryview(file.getvalue()))
    return path


def read_keys(path: UPath) -> list[str]:
    """The keys in row order. A file of another format has none."""
    with path.open("rb") as file:
        return _keys(pq.ParquetFile(file))


def read_headings(content: bytes) -> list[RowHeader]:
    """Read each row's header. Every column is read, so that damage to any shows."""
    if not _keys(shard := _open(content)):
        return []
    rows = shard.read().select(["key", "source", "source_bytes", "source_version"]).to_pylist()
    return [RowHeader(key, source, Stamp(*stamp)) for key, source, *stamp in map(dict.values, rows)]


def read_row(path: UPath, number: int, key: str) -> Features:
    with path.open("rb") as file:
        shard = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        row = shard.read_row_group(number, use_threads=False)
    if row.schema.names not in (SCHEMA.names, VERSION_1_COLUMNS) or row["key"].to_pylist() != [key]:
        raise pa.ArrowInvalid("the footer, which has no checksum, is damaged")
    cells = {name: row[name][0] for name in row.schema.names}
    if "others" not in cells:
        return _read_track(cells)
    others, notes = tuple(map(_read_track, cells["others"])), tuple(cells["notes"].as_py())
    return replace(_read_track(cells), others=others, notes=notes)


def _read_track(cells: Mapping[str, Any]) -> Features:
    values, present = (np.array(cells[name].values) for name in ("features", "present"))
    track = Track()
    if "track" in cells:
        boxes = np.array(cells["boxes"].values).reshape(-1, 4) if cells["boxes"].is_valid else None
        track = Track(cells["track"].as_py(), tuple(cells["channels"].as_py()), boxes)
    facts = cells["end_seconds"].as_py(), cells["damaged"].as_py(), track
    return Features(values.reshape(-1, cells["width"].as_py()), present, *facts)


def _open(content: bytes) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)


def _keys(shard: pq.ParquetFile) -> list[str]:
    metadata = shard.schema_arrow.metadata or {}
    is_ours = FORMAT_METADATA.items() <= metadata.items()
    return metadata.get(KEYS_METADATA, b"").decode().split() if is_ours else []
