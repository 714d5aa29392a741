"""One encoder's features: a folder of shards that are written once and never changed."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from threading import Lock

from upath import UPath

from erf_tfd.core.clock import Modality
from erf_tfd.core.features import Features
from erf_tfd.feature_cache.keys import feature_key, is_of_version_1, version_1_feature_key
from erf_tfd.feature_cache.memo import Memo
from erf_tfd.feature_cache.parquet import (
    UNREADABLE,
    CacheEntry,
    list_shards,
    read_keys,
    read_row,
    write_shard,
)
from erf_tfd.media.source import Source
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.storage.paths import N_READERS


def folder_name(modality: Modality, encoder_fingerprint: str) -> str:
    return f"{modality}-{encoder_fingerprint}"


class FeatureCache:
    def __init__(
        self, root: UPath, modality: Modality, encoder_fingerprint: str, memo: Memo
    ) -> None:
        self._memo, self._has_version_1 = memo, False
        self._modality, self._fingerprint = modality, encoder_fingerprint
        self._folder = root / folder_name(modality, encoder_fingerprint)
        # With no name, the index spills to a temporary file: a million keys take no more memory.
        self._places, self._lock = sqlite3.connect("", check_same_thread=False), Lock()
        self._places.execute("CREATE TABLE places (key, shard, row, PRIMARY KEY (key, shard, row))")
        shards = list_shards(self._folder)
        for shard, keys in zip(shards, map_in_threads(_keys_in, shards, N_READERS), strict=True):
            self._index(shard, keys)

    def key(self, source: Source) -> str:
        return feature_key(source, self._modality, self._fingerprint)

    def has(self, source: Source) -> bool:
        return any(map(self._find, self._keys(source)))

    def has_from_version_1(self, source: Source) -> bool:
        return bool(self._find(version_1_feature_key(source, self._modality, self._fingerprint)))

    def get(self, source: Source) -> Features | None:
        for key in self._keys(source):
            for shard, row in self._find(key):
                with suppress(*UNREADABLE):
                    return read_row(self._folder / shard, row, key)
        return None

    def needs_revisions(self, source: Source) -> bool:
        """Tell whether it has only version 1's entry, which may or may not still hold."""
        if source.revised is not None or self._find(self.key(source)):
            return False
        return any(map(self._find, self._version_1_keys(source)))

    def _keys(self, source: Source) -> Iterator[str]:
        """List a source's key, and then version 1's if the stream is known to be read as it was."""
        yield self.key(source)
        if source.revised is not None and self._modality not in source.revised:
            yield from self._version_1_keys(source)

    def _version_1_keys(self, source: Source) -> Iterator[str]:
        """List the keys that version 1 would have given the same content."""
        if not self._has_version_1:
            return
        is_new = not self._memo.latest(str(source.path))
        for first in chain([source] * is_new, self._memo.first_records(source.digest)):
            if self._modality == "visual" or first.content == source.content:
                first = replace(
                    first, face=source.face, reader=source.reader, filters=source.filters
                )
                yield version_1_feature_key(first, self._modality, self._fingerprint)

    def put(self, entries: Sequence[CacheEntry]) -> None:
        if entries:
            self._index(write_shard(self._folder, entries), [e.heading.key for e in entries])

    def _index(self, shard: UPath, keys: list[str]) -> None:
        self._has_version_1 |= any(map(is_of_version_1, keys))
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
