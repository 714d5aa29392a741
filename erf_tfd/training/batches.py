"""Plan an epoch's batches, and load one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality, Span
from erf_tfd.model.batching import pad
from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.network import OTHER
from erf_tfd.model.steps import Steps
from erf_tfd.model.targets import pad_segments
from erf_tfd.training.examples import Example, Examples
from erf_tfd.training.reading import Reader

FRAMES_PER_DRAW = 512
"""A long video is drawn about once an epoch for each so many frames."""


@dataclass(frozen=True)
class Batch:
    features: dict[Modality, Steps]
    """A row for each clip."""
    segments: dict[Modality, Tensor]
    """In frames, with a row for each `n_joined` clips."""
    n_joined: int
    forged: dict[Modality, Tensor] = field(default_factory=dict)
    """For each of those rows: 1 or 0, or NaN if its label names no stream."""
    untimed: tuple[int, ...] = ()
    """The rows that are forged at times which `segments` lacks."""

    def to(self, device: torch.device) -> "Batch":
        features = {modality: steps.to(device) for modality, steps in self.features.items()}
        segments, forged = (
            {m: x.to(device) for m, x in labels.items()} for labels in (self.segments, self.forged)
        )
        return Batch(features, segments, self.n_joined, forged, self.untimed)

    @property
    def timed(self) -> list[int]:
        """The rows whose forgeries are all in `segments`."""
        n_rows = len(next(iter(self.segments.values())))
        return [row for row in range(n_rows) if row not in self.untimed]

    def encoded(self, encoders: Mapping[Modality, TrainedEncoder]) -> dict[Modality, Steps]:
        """Encode a batch whose features are the backbones'."""
        return {m: Steps(encoders[m](*wide), wide.mask) for m, wide in self.features.items()}

    def joined(self, features: Mapping[Modality, Steps]) -> dict[Modality, Steps]:
        return {
            modality: Steps(*(x.unflatten(0, (-1, self.n_joined)).flatten(1, 2) for x in steps))
            for modality, steps in features.items()
        }


@dataclass(frozen=True)
class Batches:
    examples: Examples
    reader: Reader
    size: int
    longest_frames: int
    learners: Mapping[Modality, TrainedEncoder]
    """The encoders that are being trained, whose backbones the reader runs."""
    joined_share: float = 0.0
    dubbed_share: float = 0.0

    def plan(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Batch clips with the same streams and about the same length, so that less is padding."""
        n_frames, kinds = self.examples.n_frames, self.examples.kinds
        draws = np.arange(len(kinds)).repeat(np.maximum(1, n_frames // FRAMES_PER_DRAW))
        lengths = np.minimum(n_frames[draws], self.longest_frames)
        draws = draws[np.argsort(lengths * rng.uniform(0.85, 1.15, len(draws)))]
        batches = []
        for kind in np.unique(kinds):
            alike = draws[kinds[draws] == kind]
            batches += np.split(alike, range(self.size, len(alike), self.size))
        return [batches[index] for index in rng.permutation(len(batches))]

    def load(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        if not (clips := [self.examples[index] for index in indices]):
            return Batch({}, {}, 1)
        longest, n_joined = self.longest_frames, 1
        timed = not any(clip.label.untimed for clip in clips)
        if rng.random() < self.joined_share and timed:
            longest = min(longest, *(clip.n_frames for clip in clips))
            fitting = [n for n in (1, 2, 4, 8) if n * longest <= self.longest_frames]
            n_joined = int(rng.choice([n for n in fitting if len(clips) % n == 0][-2:]))
        pairs = [(clip, _random_stretch(clip, longest, rng)) for clip in clips]
        batch = self._read(pairs, n_joined, rng)
        dubbable = timed and len(batch.features) == 1
        if self.dubbed_share and dubbable and rng.random() < self.dubbed_share:
            [own] = batch.features
            if dubs := self._draw_dubs(OTHER[own], [len(frames) for _, frames in pairs], rng):
                other = self._read(dubs, n_joined, rng)
                features, segments = (
                    other.features | batch.features,
                    other.segments | batch.segments,
                )
                return Batch(features, segments, n_joined, other.forged | batch.forged)
        return batch

    def _draw_dubs(
        self, modality: Modality, lengths: list[int], rng: np.random.Generator
    ) -> list[tuple[Example, range]]:
        """Choose stretches of these lengths from clips with a stream. One may outlast its clip."""
        if not len(having := np.flatnonzero(self.examples.has(modality) & ~self.examples.untimed)):
            return []
        clips = [self.examples[index] for index in rng.choice(having, len(lengths))]
        return [
            (clip, _random_stretch(replace(clip, n_frames=max(clip.n_frames, length)), length, rng))
            for clip, length in zip(clips, lengths, strict=True)
        ]

    def _read(
        self, pairs: list[tuple[Example, range]], n_joined: int, rng: np.random.Generator
    ) -> Batch:
        excerpts = [self.reader.excerpt(clip, frames, rng) for clip, frames in pairs]
        features, segments, forged = {}, {}, {}
        for modality, steps in pad(excerpts, self.reader.encoders).items():
            if steps.mask.sum() < 2:  # Batch norm needs two.
                continue
            if learner := self.learners.get(modality):
                steps = Steps(
                    torch.stack([learner.augment(x, rng) for x in steps.values]), steps.mask
                )
            spans: list[list[Span]] = [[] for _ in pairs[::n_joined]]
            for index, (clip, frames) in enumerate(pairs):
                row, place = divmod(index, n_joined)
                delay = place * len(frames) / FRAME_RATE_HZ
                spans[row] += [
                    (a + delay, b + delay) for a, b in clip.spans_within(modality, frames)
                ]
            features[modality] = steps
            segments[modality] = pad_segments(spans, FRAME_RATE_HZ)
            forged[modality] = torch.tensor(
                [
                    _is_forged(clip, modality, own)
                    for (clip, _), own in zip(pairs[::n_joined], spans, strict=True)
                ]
            )
        untimed = tuple(row for row, (clip, _) in enumerate(pairs) if clip.label.untimed)
        return Batch(features, segments, n_joined, forged, untimed)


def _is_forged(clip: Example, modality: Modality, spans: list[Span]) -> float:
    """Label a stretch's stream, given the forged spans in it."""
    if clip.label.is_forged(modality) is None:
        return np.nan
    return float(bool(spans) or modality in clip.label.untimed)


def _random_stretch(clip: Example, longest: int, rng: np.random.Generator) -> range:
    start = clip.first_frame + int(rng.integers(max(0, clip.n_frames - longest) + 1))
    return range(start, start + min(clip.n_frames, longest))
