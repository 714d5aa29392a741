"""The pipeline and its five stages. The detector calls them directly, and a flow as tasks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch

from erf_tfd.core.clock import Modality
from erf_tfd.core.features import VideoFeatures
from erf_tfd.media.source import Source
from erf_tfd.model.batching import pad
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.decoding import Outputs, fetch_outputs
from erf_tfd.model.inference import Batch, run_in_windows
from erf_tfd.model.network import Classified, Fused, Network
from erf_tfd.model.steps import Steps
from erf_tfd.pipeline.shared_extractor import SharedExtraction, SharedExtractor
from erf_tfd.result import Result
from erf_tfd.runtime.gpu_owner import call_on_device
from erf_tfd.runtime.hardware import fast_precision
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.aggregate import aggregate as aggregate_video
from erf_tfd.segments.ensemble import combine_results

R = TypeVar("R")

WIDE = 128
"""In a narrower network, localization is too little of the work to be worth bf16's rounding."""


def fuse(model: Model, batches: list[Batch], stopwatch: Stopwatch) -> list[Fused]:
    with stopwatch.time("fusion"):
        return _compute(model, _fuse, [pad(batch, model.encoders) for batch in batches], keep=True)


def classify(model: Model, fused: list[Fused], stopwatch: Stopwatch) -> list[Classified]:
    with stopwatch.time("classification"):
        return _compute(model, _classify, fused, keep=True)


def localize(
    model: Model, fused: list[Fused], classified: list[Classified], stopwatch: Stopwatch
) -> list[Outputs]:
    with stopwatch.time("localization"):
        return _compute(model, _localize, fused, classified)


def _compute(model: Model, stage: Callable[..., R], *arguments: Any, keep: bool = False) -> R:
    """Run a stage where the network is. Another process can `keep` its tensors for the next."""
    if remote := model.visual.remote:
        return remote.call(_compute_here, stage, model.network, *arguments, keep=keep)
    return _compute_here(stage, model.network, *arguments)


def _compute_here(stage: Callable[..., R], network: Network, *arguments: Any) -> R:
    return call_on_device(network.device, stage, network, *arguments)


@torch.inference_mode()
def _fuse(network: Network, batches: list[dict[Modality, Steps]]) -> list[Fused]:
    return [network.fuse({m: x.to(network.device) for m, x in batch.items()}) for batch in batches]


@torch.inference_mode()
def _classify(network: Network, fused: list[Fused]) -> list[Classified]:
    return [network.classify(batch) for batch in fused]


@torch.inference_mode()
def _localize(network: Network, fused: list[Fused], classified: list[Classified]) -> list[Outputs]:
    with fast_precision(network.device, network.settings.width >= WIDE):
        return [
            fetch_outputs(scores, network.localize(features, scores))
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
