"""A shard of videos becomes features, from the cache where it has them."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import torch
from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.errors import MediaError
from erf_tfd.feature_cache.cache import FeatureCache
from erf_tfd.feature_cache.shards import Entry, Heading
from erf_tfd.features import Features, VideoFeatures, count_frames
from erf_tfd.fetching import local_copies
from erf_tfd.hardware import count_cores
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.parallel import in_threads
from erf_tfd.stages import Stopwatch
from erf_tfd.storage import printable

T = TypeVar("T")

# About half a minute of one core's work: the most that a killed run loses.
SHARD_VIDEOS = 32
SHARD_BYTES = 32 * 2**20
LAST_SHARD_VIDEOS = 8
"""Fewer would make poor batches."""
N_FILES_AT_ONCE = {"cpu": 1, "cuda": 4}
"""For each worker. Processes take a GPU in turns, and with one for each core they mostly wait."""


def count_workers(device: torch.device) -> int:
    """As many as keep every core busy."""
    return -(-count_cores() // N_FILES_AT_ONCE[device.type])


def plan_shards(items: Sequence[T], source_of: Callable[[T], Source]) -> list[list[T]]:
    """Cut a run into consecutive shards. The last are small, so that all cores end together."""
    shards: list[list[T]] = []
    n_shares = 2 * count_cores()
    n_least = min(LAST_SHARD_VIDEOS, math.ceil(len(items) / n_shares))
    n_most = n_bytes = 0
    for n_planned, item in enumerate(items):
        if not shards or len(shards[-1]) == n_most or n_bytes > SHARD_BYTES:
            shards.append([])
            share = (len(items) - n_planned) // n_shares
            n_most, n_bytes = min(SHARD_VIDEOS, max(n_least, share)), 0
        shards[-1].append(item)
        stamp = source_of(item).stamp
        n_bytes += stamp.n_bytes if stamp else 0
    return shards


@dataclass
class Extraction:
    features: VideoFeatures = field(default_factory=dict)
    error: MediaError | None = None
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

    def has(self, source: Source) -> bool:
        """Whether the cache lists all of its streams."""
        with suppress(MediaError):  # Extraction will report the cause.
            return bool(self.caches) and all(c.key(source) in c for c in self.caches.values())
        return False

    def bytes_per_frame(self) -> dict[Modality, int]:
        return {e.modality: 2 * e.width * e.steps_per_frame for e in self._encoders}

    def extract(self, sources: Sequence[Source], stopwatch: Stopwatch) -> list[Extraction]:
        """A file that cannot be read gets its cause in place of features."""
        entries: dict[Modality, list[Entry]] = {e.modality: [] for e in self._encoders}
        n_at_once = max(N_FILES_AT_ONCE[encoder.device.type] for encoder in self._encoders)
        size = -(-len(sources) // n_at_once) or 1
        parts = [sources[start : start + size] for start in range(0, len(sources), size)]
        work = partial(self._extract_in_turn, entries=entries, stopwatch=stopwatch)
        done = in_threads(work, parts, len(parts)) if len(parts) > 1 else map(work, parts)
        extractions = [extraction for part in done for extraction in part]
        with stopwatch.time("cache"):
            for modality, cache in self.caches.items():
                cache.put(entries[modality])
        return extractions

    def _extract_in_turn(
        self, sources: Sequence[Source], entries: dict[Modality, list[Entry]], stopwatch: Stopwatch
    ) -> list[Extraction]:
        extractions = []
        with closing(local_copies(sources, lambda s: not self.has(s), stopwatch.stop)) as copies:
            for source, copy in zip(sources, copies, strict=True):
                try:
                    if isinstance(copy, MediaError):
                        raise copy
                    extractions.append(self._extract(source.stamped(), copy, entries, stopwatch))
                except MediaError as error:
                    extractions.append(Extraction(error=error))
        return extractions

    def _extract(
        self,
        source: Source,
        copy: Source,
        entries: dict[Modality, list[Entry]],
        stopwatch: Stopwatch,
    ) -> Extraction:
        assert source.stamp
        extraction = Extraction()
        for encoder in self._encoders:
            with stopwatch.time("cache"):
                cache = self.caches.get(encoder.modality)
                key = cache.key(source) if cache else ""
                features = cache.get(key) if cache else None
            if features is None:
                features = self._derive(encoder, source) or encoder.extract(copy, stopwatch)
                heading = Heading(key, printable(source.path), source.stamp)
                entries[encoder.modality].append(Entry(heading, features))
                extraction.fresh = True
            extraction.features[encoder.modality] = features
        if len(self._encoders) > 1 and not count_frames(extraction.features):
            raise MediaError("the file's streams hold no picture or sound: it may be truncated")
        return extraction

    def _derive(self, encoder: Encoder, source: Source) -> Features | None:
        """A subclass may know a way to the features that needs no decoding."""
        return None
