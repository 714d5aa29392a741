"""One encoder's features: a folder of shards that are written once and never changed."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock

import pyarrow as pa
from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.feature_cache.keys import feature_key
from erf_tfd.feature_cache.shards import Entry, read_keys, read_row, write_shard
from erf_tfd.features import Features
from erf_tfd.media.source import Source
from erf_tfd.parallel import in_threads
from erf_tfd.storage import N_READERS, RANDOM_NAME, list_folder

# What a damaged or vanished shard raises. Its entries are then simply extracted again.
UNREADABLE = (pa.ArrowException, OSError, ValueError, LookupError)


def folder_name(modality: Modality, encoder_fingerprint: str) -> str:
    return f"{modality}-{encoder_fingerprint}"


def list_shards(folder: UPath) -> list[UPath]:
    return list_folder(folder, f"{RANDOM_NAME}.parquet")


class FeatureCache:
    def __init__(self, root: UPath, modality: Modality, encoder_fingerprint: str) -> None:
        self._modality, self._fingerprint = modality, encoder_fingerprint
        self._folder = root / folder_name(modality, encoder_fingerprint)
        # With no name, the index spills to a temporary file: a million keys take no more memory.
        self._places, self._lock = sqlite3.connect("", check_same_thread=False), Lock()
        self._places.execute("CREATE TABLE places (key, shard, row, PRIMARY KEY (key, shard, row))")
        shards = list_shards(self._folder)
        for shard, keys in zip(shards, in_threads(_keys_in, shards, N_READERS), strict=True):
            self._index(shard, keys)

    def key(self, source: Source) -> str:
        return feature_key(source, self._modality, self._fingerprint)

    def __contains__(self, key: str) -> bool:
        return bool(self._find(key))

    def get(self, key: str) -> Features | None:
        for shard, row in self._find(key):
            with suppress(*UNREADABLE):
                return read_row(self._folder / shard, row, key)
        return None

    def put(self, entries: Sequence[Entry]) -> None:
        if entries:
            self._index(write_shard(self._folder, entries), [e.heading.key for e in entries])

    def _index(self, shard: UPath, keys: list[str]) -> None:
        places = [(key, shard.name, row) for row, key in enumerate(keys)]
        with self._lock, self._places:
            self._places.executemany("INSERT INTO places VALUES (?, ?, ?)", places)

    def _find(self, key: str) -> list[tuple[str, int]]:
        with self._lock:
            found = self._places.execute("SELECT shard, row FROM places WHERE key = ?", [key])
            return found.fetchall()


def _keys_in(shard: UPath) -> list[str]:
    with suppress(*UNREADABLE):
        return read_keys(shard)
    return []
