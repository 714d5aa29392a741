"""Training clips whose features are in the cache, and are read when a batch needs them."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from erf_tfd.clock import Modality
from erf_tfd.errors import ErfTfdError, UsageError
from erf_tfd.extraction import Extractor, plan_shards
from erf_tfd.feature_cache.cache import FeatureCache
from erf_tfd.features import VideoFeatures, count_frames
from erf_tfd.hardware import share_cores
from erf_tfd.progress import progress
from erf_tfd.stages import Stopwatch
from erf_tfd.training.examples import Example


@dataclass(frozen=True)
class CachedClip:
    example: Example
    caches: Mapping[Modality, FeatureCache]
    n_frames: int
    modalities: tuple[Modality, ...]
    """Those that it has evidence in."""

    def read(self) -> VideoFeatures:
        video = {}
        for modality, cache in self.caches.items():
            if (features := cache.get(cache.key(self.example.source))) is None:
                raise ErfTfdError(f"{self.example.source.path} or its cache changed while training")
            video[modality] = features
        return video


def cache_examples(
    examples: Sequence[Example], extractor: Extractor, title: str
) -> list[CachedClip]:
    """Extract what is not cached yet. Clips with no evidence at all are left out."""

    def extract(shard: Sequence[Example]) -> list[CachedClip]:
        clips = []
        extractions = extractor.extract([example.source for example in shard], Stopwatch())
        for example, extraction in zip(shard, extractions, strict=True):
            if extraction.error:
                raise UsageError(f"{example.source.path}: {extraction.error}")
            video = extraction.features
            if modalities := tuple(m for m in video if video[m].present.any()):
                clips.append(CachedClip(example, extractor.caches, count_frames(video), modalities))
        advance(len(shard))
        return clips

    shards = plan_shards(examples, lambda example: example.source)
    with (
        progress(title, len(examples)) as advance,
        share_cores(len(shards)) as n_workers,
        ThreadPoolExecutor(n_workers) as pool,
    ):
        return [clip for clips in pool.map(extract, shards) for clip in clips]
