"""The Parquet format: one row for each stream of each video."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from erf_tfd.features import Features
from erf_tfd.storage import write_atomically

FORMAT_METADATA = {b"erf_tfd.feature_format": b"1"}
SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("source", pa.string()),
        ("end_seconds", pa.float64()),
        ("damaged", pa.bool_()),
        ("present", pa.large_list(pa.bool_())),
        ("width", pa.int32()),
        ("features", pa.large_list(pa.float16())),
    ],
    FORMAT_METADATA,
)


@dataclass(frozen=True)
class Entry:
    key: str
    source: str
    features: Features


def write_shard(path: UPath, entries: Sequence[Entry]) -> None:
    rows = [
        {
            "key": entry.key,
            "source": entry.source,
            "end_seconds": entry.features.end_seconds,
            "damaged": entry.features.damaged,
            "present": entry.features.present,
            "width": entry.features.values.shape[1],
            "features": entry.features.values.ravel(),
        }
        for entry in entries
    ]
    file = pa.BufferOutputStream()
    pq.write_table(
        pa.Table.from_pylist(rows, SCHEMA),
        file,
        row_group_size=1,  # So that training can read one clip.
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )
    write_atomically(path, file.getvalue().to_pybytes())


def read_keys(path: UPath) -> list[str]:
    """The keys in row order. A file of another format has none."""
    with path.open("rb") as file, pq.ParquetFile(file, page_checksum_verification=True) as shard:
        if not FORMAT_METADATA.items() <= (shard.schema_arrow.metadata or {}).items():
            return []
        return shard.read(["key"], use_threads=False)["key"].to_pylist()


def read_row(path: UPath, number: int) -> Features:
    with path.open("rb") as file, pq.ParquetFile(file, page_checksum_verification=True) as shard:
        row = shard.read_row_group(number, use_threads=False)
    values, present = (np.array(row[name][0].values) for name in ("features", "present"))
    return Features(
        values.reshape(-1, row["width"][0].as_py()),
        present,
        row["end_seconds"][0].as_py(),
        row["damaged"][0].as_py(),
    )
