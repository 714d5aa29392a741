"""Score clips with the product's pipeline, in this process, and put the results into words."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from scipy.stats import binomtest
from upath import UPath

from erf_tfd import load_model
from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.datasets.labels import Label
from erf_tfd.datasets.layouts import find_splits
from erf_tfd.evaluation.metrics import Metrics, measure
from erf_tfd.evaluation.protocols import PROTOCOLS
from erf_tfd.media.source import Source
from erf_tfd.outputs.submission import Prediction
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.pipeline.sharding import SHARD_VIDEOS
from erf_tfd.result import Result
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.storage.paths import prepare_folder

PROTOCOL = PROTOCOLS["ddl-av"]


class Clip(NamedTuple):
    source: Source
    label: Label


def read_set(root: Path) -> list[Clip]:
    """List a data set's clips, or those of a folder with a labels.csv. Other folders have none."""
    table = root / "labels.csv"
    return [
        Clip(Source(split.locate(label.file), face=split.face), label)
        for split in find_splits(UPath(table if table.exists() else root))
        for label in split.labels()
    ]


class Scorer:
    def __init__(self, model: Path | None, cache: Path | None) -> None:
        self._detector, self._cache = load_model(model), prepare_folder(cache) if cache else None
        self.threshold = self._detector.threshold

    def score(
        self, sources: Sequence[Source], streams: Sequence[Modality] = MODALITIES
    ) -> list[Result]:
        """Score files as if they had only these streams. One that cannot be read is an error."""
        extractor = Extractor([self._detector.model.encoders[m] for m in streams], self._cache)
        results = []
        for start in range(0, len(sources), SHARD_VIDEOS):
            extractions = extractor.extract(sources[start : start + SHARD_VIDEOS], Stopwatch())
            for extraction in extractions:
                if extraction.error:
                    raise SystemExit(f"{extraction.source.path}: {extraction.error}")
            results += self._detector.score_features([x.features for x in extractions], Stopwatch())
        return results

    def measure(self, results: Sequence[Result], labels: Sequence[Label]) -> Metrics:
        return measure(predict(results), labels, PROTOCOL, self.threshold)


def predict(results: Sequence[Result]) -> list[Prediction]:
    return [Prediction.of(result, "ddl-av") for result in results]


def describe_share(hits: Sequence[bool]) -> str:
    """Give a count, its share, and the share's 95% interval by Wilson."""
    if not len(hits):
        return "0 of 0"
    n_hits = int(sum(hits))
    low, high = binomtest(n_hits, len(hits)).proportion_ci(method="wilson")
    return f"{n_hits} of {len(hits)}, {n_hits / len(hits):.0%} ({low:.0%} to {high:.0%})"


def print_header(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def print_cells(*cells: str | float | None) -> None:
    texts = ("none" if x is None else x if isinstance(x, str) else f"{x:.3f}" for x in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
