"""What scoring says of one video."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES, STREAM_NAMES, Modality
from erf_tfd.core.tracks import Track

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Verdict = Literal["real", "fake", "unknown"]
COLOURS = {"audio": "#2563c9", "visual": "#b4540a"}
RESULT_FIGURES = (
    "fake_probability",
    "audio_probability",
    "visual_probability",
    "fully_fake_probability",
    "duration_seconds",
)


@dataclass(frozen=True)
class Segment:
    modality: Modality
    start_seconds: float
    end_seconds: float
    score: float
    track: int | None = None
    """The number of its sound track or its face, from 1. None if the file has no other."""
    channels: tuple[int, ...] = ()
    """Its channels, from 1, if the sound's channels were examined apart."""
    box: tuple[float, ...] | None = None
    """A followed face's left, top, right and bottom at its middle, in shares of the picture."""

    @property
    def track_name(self) -> str:
        """Such as "track 2, channel 1" or "face 2". Empty if the file has no other."""
        return Track(self.track, self.channels).name(self.modality)


@dataclass(frozen=True, eq=False)
class FrameScores:
    """25 values a second, NaN where there is no evidence."""

    audio: np.ndarray
    visual: np.ndarray
    fused: np.ndarray

    def to_frame(self) -> "pd.DataFrame":
        """A row for each frame, indexed by the time at which it starts."""
        import pandas as pd  # Decoding processes import this module, and need no tables.

        seconds = pd.Index(np.arange(len(self.fused)) / FRAME_RATE_HZ, name="seconds")
        return pd.DataFrame(vars(self), index=seconds)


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
    candidates: tuple[Segment, ...] = field(default=(), repr=False)
    """The best stretch of each stream that was not flagged. It is no finding."""

    def to_dict(self) -> dict[str, Any]:
        """Return its columns of the results table."""
        return {
            "verdict": self.verdict,
            **{name: getattr(self, name) for name in RESULT_FIGURES},
            "n_segments": len(self.segments),
            "notes": "; ".join(self.notes),
        }

    def to_frame(self) -> "pd.DataFrame":
        """Return its row of the results table, as a DataFrame."""
        import pandas as pd

        return pd.DataFrame([self.to_dict()]).astype(dict.fromkeys(RESULT_FIGURES, float))

    def segments_to_frame(self) -> "pd.DataFrame":
        """A row for each segment."""
        import pandas as pd

        types: dict[str, Any] = {
            "modality": str,
            "start_seconds": float,
            "end_seconds": float,
            "score": float,
        }
        types |= {"track": "Int32", "channels": object, "box": object}
        return pd.DataFrame(map(asdict, self.segments), columns=[*types]).astype(types)

    def plot(self) -> "Figure":
        """Draw the sound's and the picture's scores over time, with the segments shaded."""
        from matplotlib import pyplot  # Importing it is slow, and chooses a backend.

        figure, panels = pyplot.subplots(2, sharex=True, figsize=(9, 3.6), layout="constrained")
        for axes, modality in zip(panels, MODALITIES, strict=True):
            scores = getattr(self.frame_scores, modality, np.empty(0))
            axes.plot(
                (np.arange(len(scores)) + 0.5) / FRAME_RATE_HZ, scores, color=COLOURS[modality]
            )
            if np.isnan(scores).all():
                axes.text(
                    0.5, 0.5, "no evidence", ha="center", va="center", transform=axes.transAxes
                )
            for segment in (s for s in self.segments if s.modality == modality):
                span = segment.start_seconds, segment.end_seconds
                axes.axvspan(*span, color=COLOURS[modality], alpha=0.18, linewidth=0)
            axes.set(ylabel=STREAM_NAMES[modality], ylim=(-0.03, 1.03), yticks=(0, 0.5, 1))
            axes.spines[["top", "right"]].set_visible(False)
        panels[-1].set(xlabel="seconds", xlim=(0, self.duration_seconds or 1))
        probability = self.fake_probability
        odds = "" if probability is None else f" (probability of a forgery {probability:.3f})"
        panels[0].set_title(self.verdict + odds, loc="left")
        return figure
