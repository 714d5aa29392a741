"""The pipeline and its five stages. The detector calls them directly, and a flow as tasks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch

from erf_tfd.core.features import VideoFeatures
from erf_tfd.media.source import Source
from erf_tfd.model.batching import collate
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.decoding import Outputs, fetch_outputs
from erf_tfd.model.inference import Batch, run_in_windows
from erf_tfd.model.network import Classified, Fused
from erf_tfd.pipeline.shared_extractor import SharedExtraction, SharedExtractor
from erf_tfd.result import Result
from erf_tfd.runtime.hardware import fast_precision
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.aggregate import aggregate as aggregate_video
from erf_tfd.segments.ensemble import combine_results

WIDE = 128
"""In a narrower network, localization is too little of the work to be worth bf16's rounding."""


@torch.inference_mode()
def fuse(model: Model, batches: list[Batch], stopwatch: Stopwatch) -> list[Fused]:
    with stopwatch.time("fusion"):
        return [model.network.fuse(collate(batch, model.encoders)) for batch in batches]


@torch.inference_mode()
def classify(model: Model, fused: list[Fused], stopwatch: Stopwatch) -> list[Classified]:
    with stopwatch.time("classification"):
        return [model.network.classify(batch) for batch in fused]


@torch.inference_mode()
def localize(
    model: Model, fused: list[Fused], classified: list[Classified], stopwatch: Stopwatch
) -> list[Outputs]:
    is_wide = model.settings.network.width >= WIDE
    with stopwatch.time("localization"), fast_precision(model.visual.device, is_wide):
        return [
            fetch_outputs(scores, model.network.localize(features, scores))
            for features, scores in zip(fused, classified, strict=True)
        ]


def aggregate(
    model: Model, videos: Sequence[VideoFeatures], findings: list[Findings], stopwatch: Stopwatch
) -> list[Result]:
    with stopwatch.time("aggregation"):
        pairs = zip(videos, findings, strict=True)
        return [aggregate_video(*pair, model.settings.segments, model.decision) for pair in pairs]


class Stages(NamedTuple):
    """The five stages: these functions, or the Prefect tasks of `tasks/stage_tasks.py`."""

    extract: Callable[..., list[SharedExtraction]]
    fuse: Callable[..., list[Fused]]
    classify: Callable[..., list[Classified]]
    localize: Callable[..., list[Outputs]]
    aggregate: Callable[..., list[Result]]


PLAIN = Stages(SharedExtractor.extract, fuse, classify, localize, aggregate)


def run_pipeline(
    models: Sequence[Model],
    extractor: SharedExtractor,
    sources: Sequence[Source],
    stopwatch: Stopwatch,
    stages: Stages = PLAIN,
) -> tuple[list[SharedExtraction], list[Result]]:
    """Take files through every stage of each model. Each that could be read has one result."""
    extractions, results = stages.extract(extractor, sources, stopwatch), []
    for index, model in enumerate(models):
        videos = [extraction.features[index] for extraction in extractions if not extraction.error]
        findings = infer(model, videos, stopwatch, stages)
        results.append(stages.aggregate(model, videos, findings, stopwatch))
    thresholds = [model.decision.threshold for model in models]
    return extractions, [combine_results(own, thresholds) for own in zip(*results, strict=True)]


def infer(
    model: Model, videos: Sequence[VideoFeatures], stopwatch: Stopwatch, stages: Stages = PLAIN
) -> list[Findings]:
    """Fuse, classify and localize, in as many rounds as memory needs."""
    return run_in_windows(model, videos, partial(run_network, model, stopwatch, stages), stopwatch)


def run_network(
    model: Model, stopwatch: Stopwatch, stages: Stages, batches: list[Batch]
) -> list[Outputs]:
    fused = stages.fuse(model, batches, stopwatch)
    classified = stages.classify(model, fused, stopwatch)
    return stages.localize(model, fused, classified, stopwatch)
