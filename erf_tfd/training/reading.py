"""Clips' features, read only when they are needed: from the cache, or from the media."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from upath import UPath

from erf_tfd.core.clock import Modality
from erf_tfd.core.features import Features, VideoFeatures
from erf_tfd.errors import MediaError
from erf_tfd.feature_cache.space import require_space
from erf_tfd.media.source import Source
from erf_tfd.model.batching import Excerpt
from erf_tfd.model.encoders.encoder import Encoder, TrainedEncoder
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.pipeline.sharding import plan_shards
from erf_tfd.runtime.hardware import share_cores
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import progress
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.storage.paths import prepare_folder
from erf_tfd.training import processes
from erf_tfd.training.augmentation import Augmentation, Stretch
from erf_tfd.training.examples import Example, Examples
from erf_tfd.training.label_checks import Faults, describe_fault


class Reader:
    """Decodes and encodes a clip each time."""

    def __init__(self, encoders: Mapping[Modality, Encoder], faults: Faults) -> None:
        self.encoders, self._faults = encoders, faults
        self._extractor = Extractor(encoders.values())

    def read(self, example: Example) -> VideoFeatures:
        """Read a clip's features. A faulty clip that is to be left out has no streams."""
        [extraction] = self._extractor.extract([example.source], Stopwatch())
        if extraction.error:
            self._faults.report(
                [describe_fault(example.label, extraction.error)], known_to_all=False
            )
        return extraction.features

    def excerpt(self, example: Example, frames: range, rng: np.random.Generator) -> Excerpt:
        # With no cache to hold it, an augmented copy can be a new one each time.
        fresh = (Augmentation(int(rng.integers(2**32))) for _ in example.source.filters)
        source = replace(example.source, filters=(Stretch(frames), *fresh))
        video = self.read(replace(example, source=source))
        return Excerpt(example.choose_track(video), range(len(frames)))


class CacheReader(Reader):
    def __init__(self, encoders: Mapping[Modality, Encoder], faults: Faults, root: UPath) -> None:
        super().__init__(encoders, faults)
        self._root = prepare_folder(root)
        self._extractor = _AdaptingExtractor(encoders.values(), root)
        self._left_out: set[str] = set()

    def read(self, example: Example) -> VideoFeatures:
        return {} if str(example.source.path) in self._left_out else super().read(example)

    def excerpt(self, example: Example, frames: range, rng: np.random.Generator) -> Excerpt:
        return Excerpt(example.choose_track(self.read(example)), frames)

    def fill(self, examples: Examples, title: str) -> None:
        """Cache what is not cached yet."""
        own = range(len(examples))[processes.own_share()]
        missing = [index for index in own if not self._extractor.has(examples[index].source)]
        new = [index for index in missing if self._extractor.needs_space(examples[index].source)]
        n_frames = int(examples.n_frames[new].sum()) * processes.n_processes()
        require_space(n_frames * sum(self._extractor.bytes_per_frame().values()), self._root)
        shards = plan_shards(missing, lambda index: examples[index].source)
        failures = []
        with (
            progress(title, len(missing)) as advance,
            share_cores(len(shards), processes.n_loaders()) as n_workers,
        ):
            chosen = ([examples[index] for index in shard] for shard in shards)
            for outcomes in map_in_threads(self._extract, chosen, n_workers):
                failures += [(example, error) for example, error in outcomes if error]
                advance(len(outcomes))
        failures = processes.gather(failures)
        self._faults.report(describe_fault(example.label, error) for example, error in failures)
        self._left_out |= {str(example.source.path) for example, _ in failures}
        if processes.n_processes() > 1:  # To find the others' shards.
            self._extractor = _AdaptingExtractor(self.encoders.values(), self._root)

    def _extract(self, shard: list[Example]) -> list[tuple[Example, MediaError | None]]:
        extractions = self._extractor.extract([example.source for example in shard], Stopwatch())
        return [(example, found.error) for example, found in zip(shard, extractions, strict=True)]


class _AdaptingExtractor(Extractor):
    """Derives features from a backbone's cached output, which is most of an encoder's cost."""

    def __init__(self, encoders: Iterable[Encoder], root: UPath) -> None:
        super().__init__(encoders, root)
        backbones = [e.backbone for e in self._encoders if isinstance(e, TrainedEncoder)]
        self._wide = Extractor(backbones, root).caches

    def _needs_revisions(self, source: Source) -> bool:
        caches = *self.caches.values(), *self._wide.values()
        return any(cache.needs_revisions(source) for cache in caches)

    def _derive(self, encoder: Encoder, source: Source) -> Features | None:
        if isinstance(encoder, TrainedEncoder):
            cache = self._wide[encoder.modality]
            if wide := cache.get(source):
                return encoder.adapt(wide)
        return None
