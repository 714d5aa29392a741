"""A shard of videos becomes features, from the cache where it has them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.errors import MediaError
from erf_tfd.feature_cache.cache import FeatureCache
from erf_tfd.feature_cache.shards import Entry
from erf_tfd.features import Features, VideoFeatures, count_frames
from erf_tfd.hardware import count_cores
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.stages import Stopwatch
from erf_tfd.storage import printable

T = TypeVar("T")

# About half a minute of one core's work: the most that a killed run loses.
SHARD_VIDEOS = 32
SHARD_BYTES = 32 * 2**20


def plan_shards(items: Sequence[T], source_of: Callable[[T], Source]) -> list[list[T]]:
    """Cut a run into consecutive shards, enough of them to keep every core busy."""
    n_most = min(SHARD_VIDEOS, -(-len(items) // (2 * count_cores())))
    shards: list[list[T]] = []
    n_bytes = 0
    for item in items:
        if not shards or len(shards[-1]) == n_most or n_bytes > SHARD_BYTES:
            shards.append([])
            n_bytes = 0
        shards[-1].append(item)
        with suppress(OSError):  # Extraction will report the cause.
            n_bytes += source_of(item).path.stat().st_size
    return shards


@dataclass
class Extraction:
    features: VideoFeatures = field(default_factory=dict)
    error: str | None = None
    fresh: bool = False
    """Whether any stream had to be decoded."""


class Extractor:
    def __init__(self, encoders: Iterable[Encoder], cache: UPath | None = None) -> None:
        self._encoders = list(encoders)
        self.caches = {
            encoder.modality: FeatureCache(cache, encoder.modality, encoder.fingerprint())
            for encoder in self._encoders
            if cache is not None
        }

    def extract(self, sources: Sequence[Source], stopwatch: Stopwatch) -> list[Extraction]:
        """A file that cannot be read gets its cause in place of features."""
        entries: dict[Modality, list[Entry]] = defaultdict(list)
        extractions = []
        for source in sources:
            try:
                extractions.append(self._extract(source, entries, stopwatch))
            except MediaError as error:
                extractions.append(Extraction(error=str(error)))
        with stopwatch.time("cache"):
            for modality, cache in self.caches.items():
                cache.put(entries[modality])
        return extractions

    def _extract(
        self, source: Source, entries: dict[Modality, list[Entry]], stopwatch: Stopwatch
    ) -> Extraction:
        extraction = Extraction()
        for encoder in self._encoders:
            cache = self.caches.get(encoder.modality)
            with stopwatch.time("cache"):
                # The key comes first: a file that changes while it is read is then read again.
                key = cache.key(source) if cache else ""
                features = cache.get(key) if cache else None
            if features is None:
                features, extraction.fresh = self._encode(encoder, source, stopwatch), True
                entries[encoder.modality].append(Entry(key, printable(source.path), features))
            extraction.features[encoder.modality] = features
        if len(self._encoders) > 1 and not count_frames(extraction.features):
            raise MediaError("the file's streams hold no picture or sound: it may be truncated")
        return extraction

    def _encode(self, encoder: Encoder, source: Source, stopwatch: Stopwatch) -> Features:
        return encoder.extract(source, stopwatch)
