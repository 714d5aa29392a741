"""One encoder's features: a folder of shards that are written once and never changed."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from uuid import uuid4

import pyarrow as pa
from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.feature_cache.keys import feature_key
from erf_tfd.feature_cache.shards import Entry, read_keys, read_row, write_shard
from erf_tfd.features import Features
from erf_tfd.media.source import Source

# What a damaged or vanished shard raises. Its entries are then simply extracted again.
UNREADABLE = (pa.ArrowException, OSError)


class FeatureCache:
    def __init__(self, root: UPath, modality: Modality, encoder_fingerprint: str) -> None:
        self._modality, self._fingerprint = modality, encoder_fingerprint
        self._folder = root / f"{modality}-{encoder_fingerprint}"
        # With no name, the index spills to a temporary file: a million keys take no more memory.
        self._places, self._lock = sqlite3.connect("", check_same_thread=False), Lock()
        self._places.execute("CREATE TABLE places (key, shard, row, PRIMARY KEY (key, shard, row))")
        self._folder.fs.invalidate_cache()
        for shard in sorted(self._folder.glob("*.parquet"), key=str):
            with suppress(*UNREADABLE):
                self._index(shard, read_keys(shard))

    def key(self, source: Source) -> str:
        return feature_key(source, self._modality, self._fingerprint)

    def __contains__(self, key: str) -> bool:
        return bool(self._find(key))

    def get(self, key: str) -> Features | None:
        for shard, row in self._find(key):
            with suppress(*UNREADABLE):
                return read_row(self._folder / shard, row)
        return None

    def put(self, entries: Sequence[Entry]) -> None:
        if entries:
            shard = self._folder / f"{uuid4().hex}.parquet"
            write_shard(shard, entries)
            self._index(shard, [entry.key for entry in entries])

    def _index(self, shard: UPath, keys: list[str]) -> None:
        places = [(key, shard.name, row) for row, key in enumerate(keys)]
        with self._lock, self._places:
            self._places.executemany("INSERT INTO places VALUES (?, ?, ?)", places)

    def _find(self, key: str) -> list[tuple[str, int]]:
        with self._lock:
            return self._places.execute(
                "SELECT shard, row FROM places WHERE key = ?", [key]
            ).fetchall()
