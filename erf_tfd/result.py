"""What scoring says of one video."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from erf_tfd.clock import Modality

Verdict = Literal["real", "fake", "unknown"]


@dataclass(frozen=True)
class Segment:
    modality: Modality
    start_seconds: float
    end_seconds: float
    score: float


@dataclass(frozen=True, eq=False)
class FrameScores:
    """25 values a second, NaN where there is no evidence."""

    audio: np.ndarray
    visual: np.ndarray
    fused: np.ndarray


@dataclass(frozen=True, eq=False)
class Result:
    verdict: Verdict = "unknown"
    fake_probability: float | None = None
    audio_probability: float | None = None
    visual_probability: float | None = None
    fully_fake_probability: float | None = None
    duration_seconds: float | None = None
    segments: tuple[Segment, ...] = ()
    """The forged stretches that a person should look at, in order of time."""
    notes: tuple[str, ...] = ()
    frame_scores: FrameScores | None = field(default=None, repr=False)
    proposals: np.ndarray = field(default_factory=lambda: np.empty((0, 3)), repr=False)
    """For DDL-AV: both streams' ranked lists joined, with rows of (score, start, end)."""
    merged_proposals: np.ndarray = field(default_factory=lambda: np.empty((0, 3)), repr=False)
    """For the benchmarks that list a span once when both streams are forged in it."""
