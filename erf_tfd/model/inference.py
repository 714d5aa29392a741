"""Run the network over videos of any length, in overlapping windows and bounded memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import torch

from erf_tfd.core.clock import Modality
from erf_tfd.core.features import VideoFeatures, count_frames
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.decoding import Outputs, Window, decode, plan_windows
from erf_tfd.runtime.hardware import gpu_memory_errors
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.correction import pool_features
from erf_tfd.segments.evidence import Evidence, stitch
from erf_tfd.segments.proposals import NONE
from erf_tfd.settings.schema import NetworkSettings
from erf_tfd.settings.segments import StitchingSettings

BATCH_FRAMES = {"cpu": 1024, "cuda": 16_384}
ROUND_BATCHES = {"cpu": 32, "cuda": 2}
"""So many batches go through each stage together, which bounds the tensors between stages."""

Batch = list[Window]
Plan = list[Window]
"""The windows that cover a video, in order."""


def run_in_windows(
    model: Model,
    videos: Sequence[VideoFeatures],
    run_network: Callable[[list[Batch]], list[Outputs]],
    stopwatch: Stopwatch,
) -> list[Findings]:
    """Batch the videos' windows, halving the batches if memory runs out, and stitch the outputs."""
    plans = [_plan(video, model.settings.network) for video in videos]
    waiting = [window for main, _ in plans for window in main]
    for _, others in plans:
        for modality, further in others.items():
            waiting += [w for plan in further for w in plan if modality in w.modalities()]
    device_type, found = model.visual.device_type, dict[Window, Findings]()
    limit, n_batches = BATCH_FRAMES[device_type], ROUND_BATCHES[device_type]
    while batches := list(islice(_batches(waiting, limit), n_batches)):
        with gpu_memory_errors():
            try:
                outputs = run_network(batches)
            except torch.OutOfMemoryError:
                if len(batches) == len(batches[0]) == 1:
                    raise
                largest = max(len(batch) * len(batch[0].frames) for batch in batches)
                limit, n_batches = largest // 2, max(1, len(batches) // 2)
                continue
        with stopwatch.time("localization"):
            for batch, own in zip(batches, outputs, strict=True):
                for row, window in enumerate(batch):
                    found[window] = decode(window, row, own, model.settings.segments)
        waiting = [window for window in waiting if window not in found]
    join = partial(_join, found=found, settings=model.settings.segments.stitching)
    return [
        replace(
            join(main),
            others={m: [join(plan).evidence.get(m) for plan in own] for m, own in others.items()},
        )
        for main, others in plans
    ]


def _plan(
    video: VideoFeatures, settings: NetworkSettings
) -> tuple[Plan, dict[Modality, list[Plan]]]:
    """Plan the main tracks' windows, and each further track's beside the other main track."""
    spans = plan_windows(count_frames(video), settings)

    def windows(tracks: VideoFeatures) -> Plan:
        return [Window(tracks, *span) for span in spans]

    others = {m: [windows(video | {m: other}) for other in video[m].others] for m in video}
    return windows(video), others


def _batches(windows: list[Window], limit: int) -> Iterator[Batch]:
    """Batch the windows that have the same modalities and about the same length."""
    kinds = defaultdict(list)
    for window in sorted(windows, key=lambda window: -len(window.frames)):
        if modalities := window.modalities():
            kinds[modalities].append(window)
    for waiting in kinds.values():
        while waiting:
            size = max(1, limit // len(waiting[0].frames))
            yield waiting[:size]
            waiting = waiting[size:]


def _join(plan: Plan, found: dict[Window, Findings], settings: StitchingSettings) -> Findings:
    blanks = [Evidence(np.full(len(window.owned), np.nan, np.float32), NONE) for window in plan]
    parts = [
        found.get(window, Findings({}, blank.frame_scores))
        for window, blank in zip(plan, blanks, strict=True)
    ]
    evidence = {}
    for modality in plan[0].video:
        own = [p.evidence.get(modality, blank) for p, blank in zip(parts, blanks, strict=True)]
        whole = stitch(own, [window.frames for window in plan], settings)
        if len(whole.proposals):
            pooled = pool_features(plan[0].video[modality], whole.frame_scores)
            evidence[modality] = replace(whole, pooled=pooled)
    return Findings(evidence, np.concatenate([part.anomaly for part in parts]))
