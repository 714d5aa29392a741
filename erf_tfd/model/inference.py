"""Run the network over videos of any length, in overlapping windows and bounded memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from erf_tfd.core.features import VideoFeatures, count_frames
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.decoding import Outputs, Window, decode, plan_windows
from erf_tfd.runtime.hardware import gpu_lock
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.evidence import Evidence, stitch
from erf_tfd.segments.proposals import NONE
from erf_tfd.settings.segments import StitchingSettings

BATCH_FRAMES = {"cpu": 1024, "cuda": 16_384}
ROUND_BATCHES = 32
"""So many batches go through each stage together, which bounds the tensors between stages."""

Batch = list[Window]


def run_in_windows(
    model: Model,
    videos: Sequence[VideoFeatures],
    run_network: Callable[[list[Batch]], list[Outputs]],
    stopwatch: Stopwatch,
) -> list[Findings]:
    """Batch the videos' windows, halving the batches if memory runs out, and stitch the outputs."""
    plans = [
        [Window(video, *plan) for plan in plan_windows(count_frames(video), model.settings.network)]
        for video in videos
    ]
    waiting = [window for plan in plans for window in plan]
    device, found = model.visual.device, dict[Window, Findings]()
    limit, n_batches = BATCH_FRAMES[device.type], ROUND_BATCHES
    while batches := list(islice(_batches(waiting, limit), n_batches)):
        with gpu_lock(device):
            try:
                outputs = run_network(batches)
            except torch.OutOfMemoryError:
                if len(batches) == len(batches[0]) == 1:
                    raise
                limit, n_batches = limit // 2, max(1, len(batches) // 2)
                continue
        with stopwatch.time("localization"):
            for batch, own in zip(batches, outputs, strict=True):
                for row, window in enumerate(batch):
                    found[window] = decode(window, row, own, model.settings.segments)
        waiting = [window for window in waiting if window not in found]
    return [_join(plan, found, model.settings.segments.stitching) for plan in plans]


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


def _join(
    plan: list[Window], found: dict[Window, Findings], settings: StitchingSettings
) -> Findings:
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
            evidence[modality] = whole
    return Findings(evidence, np.concatenate([part.anomaly for part in parts]))
