"""The second stage: train everything after the cache, on cached features."""

import copy
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from erf_tfd.clock import FRAME_RATE_HZ, Modality, Span
from erf_tfd.evaluation.metrics import Metrics, measure
from erf_tfd.evaluation.protocols import PROTOCOLS
from erf_tfd.model.batching import Excerpt, collate
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.inference import examine
from erf_tfd.model.losses import losses
from erf_tfd.model.steps import Steps
from erf_tfd.model.targets import pad_segments
from erf_tfd.outputs.submission import Prediction
from erf_tfd.progress import console, track
from erf_tfd.segments.aggregate import aggregate
from erf_tfd.stages import Stopwatch
from erf_tfd.training.cached import CachedClip
from erf_tfd.training.decision import fit_decision
from erf_tfd.training.loop import Optimiser, batches_by_length, random_stretch

JOINED_SHARE = 0.3
"""Of batches. Their clips are played one after another, as the shots of a longer video are."""
VALIDATION_CLIPS_AT_ONCE = 256


def train_network(
    model: Model, training: Sequence[CachedClip], validation: Sequence[CachedClip]
) -> Metrics:
    """Leave the model at its best epoch, and return that epoch's validation figures."""
    settings = model.settings.training
    torch.manual_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    n_steps = settings.epochs * len(_batches(training, settings.batch_size, rng))
    optimiser = Optimiser(model.network, settings.learning_rate, settings.weight_decay, n_steps)
    best: tuple[float, dict[str, Tensor]] | None = None
    for epoch in range(1, settings.epochs + 1):
        title, total = f"The network, epoch {epoch} of {settings.epochs}", 0.0
        batches = _batches(training, settings.batch_size, rng)
        model.network.train()
        for clips in track(batches, title, len(batches)):
            if prepared := _prepare(model, clips, rng):
                terms = losses(model.network, *prepared, settings)
                total += optimiser.step(torch.stack(list(terms.values())).sum())
        metrics = validate(model, validation)
        score = metrics.get("final") or metrics["localization"] or 0.0
        console.print(f"{title}: loss {total / len(batches):.3f}, validation score {score:.3f}")
        if best is None or score >= best[0]:
            best = score, copy.deepcopy(model.network.state_dict())
    if best:
        model.network.load_state_dict(best[1])
    return validate(model, validation)


def validate(model: Model, clips: Sequence[CachedClip]) -> Metrics:
    """Fit the model's decision to these clips, and measure it on them."""
    model.eval()
    findings = []
    for start in range(0, len(clips), VALIDATION_CLIPS_AT_ONCE):
        videos = [clip.read() for clip in clips[start : start + VALIDATION_CLIPS_AT_ONCE]]
        findings += examine(model, videos, Stopwatch())
    labels, settings = [clip.example.label for clip in clips], model.settings
    if settings.segments.erf == "tree":
        model.decision = fit_decision(findings, labels, settings.training.false_alarm_rate)
    layout = clips[0].example.layout
    predictions = [
        Prediction.of(aggregate(clip.read(), found, settings.segments, model.decision), layout)
        for clip, found in zip(clips, findings, strict=True)
    ]
    return measure(predictions, labels, PROTOCOLS[layout], model.decision.threshold)


def _batches(
    clips: Sequence[CachedClip], size: int, rng: np.random.Generator
) -> list[list[CachedClip]]:
    """Clips with the same modalities go together, so that a batch can skip the other."""
    kinds = defaultdict(list)
    for clip in clips:
        kinds[clip.modalities].append(clip)
    batches = [
        [alike[index] for index in batch]
        for alike in kinds.values()
        for batch in batches_by_length([clip.n_frames for clip in alike], size, rng)
    ]
    return [batches[index] for index in rng.permutation(len(batches))]


def _prepare(
    model: Model, clips: Sequence[CachedClip], rng: np.random.Generator
) -> tuple[dict[Modality, Steps], dict[Modality, Tensor]] | None:
    longest = model.settings.network.window_frames
    stretches = [random_stretch(clip.n_frames, longest, rng) for clip in clips]
    n_joined = 1
    if rng.random() < JOINED_SHARE:
        shortest = min(map(len, stretches))
        stretches = [random_stretch(clip.n_frames, shortest, rng) for clip in clips]
        fitting = [n for n in (1, 2, 4, 8) if n * shortest <= longest and len(clips) % n == 0]
        n_joined = int(rng.choice(fitting[-2:]))
    pairs = list(zip(clips, stretches, strict=True))
    features = collate([Excerpt(clip.read(), frames) for clip, frames in pairs], model.encoders)
    segments = {}
    for modality, steps in features.items():
        spans: list[list[Span]] = [[] for _ in clips[::n_joined]]
        for index, (clip, frames) in enumerate(pairs):
            row, place = divmod(index, n_joined)
            delay = place * len(frames) / FRAME_RATE_HZ
            spans[row] += [
                (a + delay, b + delay) for a, b in clip.example.spans_within(modality, frames)
            ]
        segments[modality] = pad_segments(spans, FRAME_RATE_HZ).to(steps.mask.device)
        features[modality] = Steps(*(x.unflatten(0, (-1, n_joined)).flatten(1, 2) for x in steps))
    return (features, segments) if features else None
