"""Fit a model's decision to held-out clips, and measure it under their data set's protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from erf_tfd.core.features import VideoFeatures
from erf_tfd.datasets.labels import Label
from erf_tfd.datasets.layouts import Layout
from erf_tfd.evaluation.metrics import Metrics, measure
from erf_tfd.evaluation.protocols import PROTOCOLS
from erf_tfd.model.checkpoint import Model
from erf_tfd.outputs.submission import Prediction, own_format
from erf_tfd.pipeline.stages import infer
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import progress
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.segments.aggregate import Findings, aggregate
from erf_tfd.segments.verdict import Decision
from erf_tfd.training import processes
from erf_tfd.training.decision import fit_decision
from erf_tfd.training.examples import Examples
from erf_tfd.training.reading import Reader

CLIPS_AT_ONCE = 128


@dataclass(frozen=True)
class ClipFindings:
    label: Label
    video: VideoFeatures
    """Without its values."""
    findings: Findings


@dataclass(frozen=True)
class Validation:
    model: Model
    examples: Examples
    reader: Reader
    layout: Layout
    former: Decision = field(default_factory=Decision)
    """Of the model that is being fine-tuned."""

    def run(self) -> Metrics:
        clips = self.infer()
        self.fit(clips)
        return self.measure(clips)

    def infer(self) -> list[ClipFindings]:
        own, clips = range(len(self.examples))[processes.own_share()], []
        with progress("Validating", len(own)) as advance:
            for start in range(0, len(own), CLIPS_AT_ONCE):
                examples = [self.examples[index] for index in own[start : start + CLIPS_AT_ONCE]]
                videos = map_in_threads(self.reader.read, examples, processes.n_loaders())
                read = [
                    (e.label, video) for e, video in zip(examples, videos, strict=True) if video
                ]
                found = infer(self.model, [video for _, video in read], Stopwatch())
                for (label, video), findings in zip(read, found, strict=True):
                    bare = {m: x.with_values(lambda _: np.empty(0)) for m, x in video.items()}
                    clips.append(ClipFindings(label, bare, findings))
                advance(len(examples))
        return processes.gather(clips)

    def fit(self, clips: Sequence[ClipFindings]) -> None:
        settings = self.model.settings
        if settings.segments.erf == "rule":  # The rule is its own probability and threshold.
            self.model.decision = Decision()
            return
        findings, labels = [clip.findings for clip in clips], [clip.label for clip in clips]
        self.model.decision = fit_decision(findings, labels, settings, self.former)

    def predict(self, clips: Sequence[ClipFindings]) -> list[Prediction]:
        settings, decision = self.model.settings.segments, self.model.decision
        results = (aggregate(clip.video, clip.findings, settings, decision) for clip in clips)
        return [Prediction.of(result, own_format(self.layout)) for result in results]

    def measure(self, clips: Sequence[ClipFindings]) -> Metrics:
        """Measure the clips. `score` is the final score, or the nearest that they define."""
        labels, threshold = [clip.label for clip in clips], self.model.decision.threshold
        metrics = measure(self.predict(clips), labels, PROTOCOLS[self.layout], threshold)
        located = [x for name, x in metrics.items() if "@" in name and x is not None]
        otherwise = float(np.mean(located)) if located else metrics["auc"] or 0.0
        scores = (metrics.get("final"), metrics.get("localization"), otherwise)
        return metrics | {"score": next(score for score in scores if score is not None)}
