"""Extract the features of one model or of an ensemble, running each distinct encoder once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from upath import UPath

from erf_tfd.core.clock import Modality
from erf_tfd.core.features import VideoFeatures
from erf_tfd.errors import MediaError
from erf_tfd.feature_cache.memo import Memo
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import Model
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.runtime.stopwatch import Stopwatch


@dataclass
class SharedExtraction:
    source: Source
    features: list[VideoFeatures]
    """For each model. It is of no use after an error."""
    error: MediaError | None = None
    fresh: bool = False


class SharedExtractor:
    """Has an `Extractor` for each model, of the encoders that no model before it has."""

    def __init__(
        self, models: Sequence[Model], cache: UPath | None = None, finds_digests: bool = False
    ) -> None:
        self.memo = Memo(cache) if cache is not None else None
        self.passes: list[Modality] = []
        """The stream that each distinct encoder decodes."""
        self._extractors: list[Extractor | None] = []
        self._owners: list[dict[Modality, int]] = []
        first: dict[tuple[Modality, str], int] = {}
        for index, model in enumerate(models):
            owners = {
                modality: first.setdefault((modality, encoder.fingerprint()), index)
                if models[1:]
                else 0
                for modality, encoder in model.encoders.items()
            }
            own = [model.encoders[modality] for modality in owners if owners[modality] == index]
            self._extractors.append(
                Extractor(own, cache, finds_digests, self.memo) if own else None
            )
            self._owners.append(owners)
            self.passes += [encoder.modality for encoder in own]

    def needs_space(self, source: Source) -> bool:
        return any(extractor.needs_space(source) for extractor in filter(None, self._extractors))

    def bytes_per_frame(self) -> dict[Modality, int]:
        sizes = (Counter(own.bytes_per_frame()) for own in filter(None, self._extractors))
        return dict(sum(sizes, Counter()))

    def extract(self, sources: Sequence[Source], stopwatch: Stopwatch) -> list[SharedExtraction]:
        """Extract each file's features for every model. A file that any cannot read has failed."""
        found = [SharedExtraction(source, []) for source in sources]
        for extractor, owners in zip(self._extractors, self._owners, strict=True):
            waiting = [shared for shared in found if not shared.error]
            for shared in waiting:
                shared.features.append({})
            if extractor:
                extractions = extractor.extract([shared.source for shared in waiting], stopwatch)
                for shared, own in zip(waiting, extractions, strict=True):
                    shared.source, shared.error, shared.features[-1] = (
                        own.source,
                        own.error,
                        own.features,
                    )
                    shared.fresh = (shared.fresh or own.fresh) and not own.error
            for shared in (shared for shared in waiting if not shared.error):
                shared.features[-1] = {m: shared.features[owner][m] for m, owner in owners.items()}
        return found
