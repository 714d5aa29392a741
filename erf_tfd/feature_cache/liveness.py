"""Which rows of a cache a run would still look up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import get_args

from erf_tfd.core.clock import Modality
from erf_tfd.feature_cache import keys
from erf_tfd.feature_cache.memo import DigestRecord
from erf_tfd.feature_cache.parquet import RowHeader
from erf_tfd.feature_cache.recognition import find_digests
from erf_tfd.media.source import READERS, FaceMode, Source
from erf_tfd.storage.inventory import Inventory
from erf_tfd.storage.paths import locate, printable


class Liveness:
    """Tells which rows are live: a file still has their content, and was last read their way."""

    def __init__(self, records: Sequence[DigestRecord]) -> None:
        self._inventory = Inventory([])
        latest = {s.source: s for s in sorted(records, key=lambda s: s.seen_at_ns)}
        self._seen = {printable(path.decode(errors="surrogateescape")) for path in latest}
        firsts = (record.as_source() for record in records if record.is_first)
        self._firsts = {(printable(s.path), *(s.stamp or ())[:2]): s.digest for s in firsts}
        self._live: dict[str | None, list[Source]] = defaultdict(list)
        self._current = set(self._still_there([*latest.values()]))
        for record in self._current:
            self._live[record.digest].append(record.as_source())
        self._views: dict[tuple[str, str], str] = {}

    def needs(self, record: DigestRecord) -> bool:
        return record in self._current or (record.is_first and record.digest in self._live)

    def is_live(self, heading: RowHeader, modality: Modality, fingerprint: str) -> bool:
        """Tell whether a run would still look a row up. Ask of the newest rows first."""
        if keys.is_of_version_1(heading.key):
            return self._is_live_from_version_1(heading, modality, fingerprint)
        key, readers = keys.without_augmentation(heading.key), self._readers(heading.key)
        if any(keys.feature_key(source, modality, fingerprint) == key for source in readers):
            return True
        return heading.source not in self._seen and self._is_as_written(heading)

    def _readers(self, key: str) -> list[Source]:
        return self._live.get(key.partition("-")[0], [])

    def _is_live_from_version_1(self, heading: RowHeader, modality: Modality, encoder: str) -> bool:
        if not keys.can_take_over_version_1():
            return False
        view = _version_1_view(heading, encoder) if modality == "visual" else None
        if heading.source in self._seen:
            readers = self._live.get(self._firsts.get((heading.source, *heading.stamp[:2])), [])
            unrevised = (source for source in readers if modality not in (source.revised or ()))
            return any(view in (None, source.view) for source in unrevised)
        newest = view and self._views.setdefault((heading.source, encoder), view)
        return view == newest and self._is_as_written(heading)

    def _is_as_written(self, heading: RowHeader) -> bool:
        """Tell whether a file that the memo does not know is as it was when its row was written."""
        if "\\x" in heading.source:  # The name was not UTF-8, and its escapes name no file.
            return True
        stamp = self._inventory.stamp(locate(heading.source))
        return stamp is not None and stamp[:2] == heading.stamp[:2]

    def _still_there(self, records: list[DigestRecord]) -> list[DigestRecord]:
        """Keep the records of unchanged files. One with a new stamp and its old size is read."""
        same, doubted = [], {}
        for record in records:
            then = record.as_source()
            stamp, beside = (p and self._inventory.stamp(p) for p in (then.path, then.sidecar))
            if (stamp, beside) == then.stamps:
                same.append(record)
            elif stamp and stamp.n_bytes == record.source_bytes:
                doubted[record] = Source(then.path)
        pairs = zip(doubted, find_digests([*doubted.values()]), strict=True)
        return same + [record for record, now in pairs if now.digest in (None, record.digest)]


def _version_1_view(heading: RowHeader, encoder_fingerprint: str) -> str | None:
    """Find the face mode and the reader that give its key. An augmented row's stay unknown."""
    source = Source(locate(heading.source), stamp=heading.stamp)
    for face, reader in product(get_args(FaceMode), READERS):
        source = replace(source, face=face, reader=reader)
        if keys.version_1_feature_key(source, "visual", encoder_fingerprint) == heading.key:
            return source.view
    return None
