"""A shard of videos becomes features, from the cache where it has them."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event

from upath import UPath

from erf_tfd.core.clock import Modality
from erf_tfd.core.features import Features, VideoFeatures, count_frames
from erf_tfd.errors import MediaError
from erf_tfd.feature_cache.cache import FeatureCache
from erf_tfd.feature_cache.memo import Memo
from erf_tfd.feature_cache.parquet import CacheEntry, RowHeader
from erf_tfd.media.digests import require_unchanged, with_digests
from erf_tfd.media.downloads import local_copies
from erf_tfd.media.revisions import with_revisions
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.pipeline.sharding import N_FILES_AT_ONCE
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.storage.paths import is_local, printable


@dataclass
class Extraction:
    source: Source
    """As it was read, with its digests if they were asked for."""
    features: VideoFeatures = field(default_factory=dict)
    error: MediaError | None = None
    fresh: bool = False
    """Whether any stream had to be decoded."""


Entries = dict[Modality, dict[str, CacheEntry]]
"""Fresh features by their keys, until the shard is written."""


class Extractor:
    def __init__(
        self,
        encoders: Iterable[Encoder],
        cache: UPath | None = None,
        finds_digests: bool = False,
        memo: Memo | None = None,
    ) -> None:
        """With a cache or with `finds_digests`, it finds each file's digest."""
        self._encoders, self._finds_digests = list(encoders), finds_digests or cache is not None
        self.memo = memo or (Memo(cache) if cache is not None else None)
        self.caches = {
            encoder.modality: FeatureCache(
                cache, encoder.modality, encoder.fingerprint(), self.memo
            )
            for encoder in self._encoders
            if cache is not None and self.memo
        }

    def has(self, source: Source) -> bool:
        """Whether the cache lists all of its streams, and the file need not be read to tell."""
        with suppress(MediaError):  # Extraction will report the cause.
            known = self._recall(source.stamped())
            return bool(known.digest and self.caches) and all(
                c.has(known) for c in self.caches.values()
            )
        return False

    def needs_space(self, source: Source) -> bool:
        """Guess, without reading the file, whether it will add to the cache."""
        if not (self.memo and source.stamp) or self._recall(source).digest:
            return not self.has(source)
        is_old = all(cache.has_from_version_1(source) for cache in self.caches.values())
        return not is_old and not self.memo.has_stamp(source.stamp)

    def bytes_per_frame(self) -> dict[Modality, int]:
        return {e.modality: 2 * e.width * e.steps_per_frame for e in self._encoders}

    def extract(self, sources: Sequence[Source], stopwatch: Stopwatch) -> list[Extraction]:
        """Extract each file's features, or read them from the cache. A bad file gets its error."""
        entries: Entries = {e.modality: {} for e in self._encoders}
        n_at_once = max(N_FILES_AT_ONCE[encoder.device_type] for encoder in self._encoders)
        size = -(-len(sources) // n_at_once) or 1
        parts = [sources[start : start + size] for start in range(0, len(sources), size)]
        work = partial(self._extract_in_turn, entries=entries, stopwatch=stopwatch)
        done = map_in_threads(work, parts, len(parts)) if len(parts) > 1 else map(work, parts)
        extractions = [extraction for part in done for extraction in part]
        with stopwatch.time("cache"):
            if self.memo:
                self.memo.note(extraction.source for extraction in extractions)
            for modality, cache in self.caches.items():
                cache.put([*entries[modality].values()])
        return extractions

    def _extract_in_turn(
        self, sources: Sequence[Source], entries: Entries, stopwatch: Stopwatch
    ) -> list[Extraction]:
        extractions = []
        with closing(local_copies(sources, lambda s: not self.has(s), stopwatch.stop)) as copies:
            for source, copy in zip(sources, copies, strict=True):
                try:
                    if isinstance(copy, MediaError):
                        raise copy
                    with stopwatch.time("cache"):
                        source = self._identify(source.stamped(), copy, stopwatch.stop)
                        if self._needs_revisions(source):
                            source = with_revisions(source, copy, stopwatch.stop)
                    extractions.append(self._extract(source, copy, entries, stopwatch))
                except MediaError as error:
                    extractions.append(Extraction(source, error=error))
        return extractions

    def _needs_revisions(self, source: Source) -> bool:
        return any(cache.needs_revisions(source) for cache in self.caches.values())

    def _recall(self, source: Source) -> Source:
        return self.memo.recall(source) if self.memo else source

    def _identify(self, source: Source, copy: Source, stop: Event) -> Source:
        if not self._finds_digests or (source := self._recall(source)).digest:
            return source
        if is_local(source.path):  # It may have been listed hours ago.
            source = self._recall(source.restamped())
        return source if source.digest else with_digests(source, copy, stop)

    def _extract(
        self, source: Source, copy: Source, entries: Entries, stopwatch: Stopwatch
    ) -> Extraction:
        assert source.stamp
        extraction, made = Extraction(source), {}
        for encoder in self._encoders:
            modality, key, features = encoder.modality, "", None
            if cache := self.caches.get(modality):
                with stopwatch.time("cache"):
                    twin = entries[modality].get(key := cache.key(source))
                    features = twin.features if twin else cache.get(source)
            if features is None:
                features = self._derive(encoder, source) or encoder.extract(copy, stopwatch)
                made[modality] = CacheEntry(
                    RowHeader(key, printable(source.path), source.stamp), features
                )
                extraction.fresh = True
            extraction.features[modality] = features
        if made and source.digest and is_local(source.path):
            require_unchanged(source, stopwatch.stop)
        for modality, entry in made.items():
            entries[modality][entry.heading.key] = entry
        if len(self._encoders) > 1 and not count_frames(extraction.features):
            raise MediaError("the file's streams hold no picture or sound: it may be truncated")
        return extraction

    def _derive(self, encoder: Encoder, source: Source) -> Features | None:
        """Get the features without decoding, if a subclass knows a way."""
        return None
