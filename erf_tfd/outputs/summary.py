"""A run's counts, its record in `run.json`, and the summary that a flow returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import islice
from typing import Any, Literal

from upath import UPath

from erf_tfd.media.source import FaceMode
from erf_tfd.outputs.submission import (
    SubmissionFormat,
)
from erf_tfd.outputs.tables import (
    Outcome,
)
from erf_tfd.result import Segment, Verdict
from erf_tfd.storage.paths import printable

N_LISTED = 5

SubmissionChoice = SubmissionFormat | Literal["none"]


@dataclass(frozen=True)
class Counts:
    videos: int
    extracted: int
    cached: int
    failed: int
    removed: int = 0
    """Videos that keep an earlier run's result. They are not among `videos`."""
    skipped: int = 0
    """Files in the input folders that were not taken for videos."""

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], n_skipped: int = 0) -> "Counts":
        present = [outcome for outcome in outcomes if not outcome.removed]
        failed = sum(outcome.error is not None for outcome in present)
        extracted = sum(outcome.extracted for outcome in present)
        cached, removed = len(present) - extracted - failed, len(outcomes) - len(present)
        return cls(len(present), extracted, cached, failed, removed, n_skipped)


@dataclass(frozen=True)
class News:
    """The videos that no earlier run reported, and how many of them are flagged, and are copies."""

    videos: int
    flagged: int
    duplicates: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], originals: Sequence[str | None]) -> "News":
        new = [(o, name) for o, name in zip(outcomes, originals, strict=True) if o.is_new]
        flagged = sum(outcome.result.verdict == "fake" for outcome, _ in new)
        return cls(len(new), flagged, sum(name is not None for _, name in new))


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """What `run.json` holds, but for the digests of the other files."""

    format_version: int = 1
    erf_tfd_version: str = version("erf-tfd")
    model_id: str
    model: str
    shipped_weights: bool
    threshold: float
    inputs: list[str]
    split: str | None = None
    face: FaceMode = "auto"
    cache: str | None = None
    device: str = "cpu"
    settings: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    scored: int = 0
    submission: SubmissionChoice = "none"
    counts: Counts | None = None


@dataclass(frozen=True)
class Suspect:
    video: str
    verdict: Verdict
    fake_probability: float
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class Summary:
    counts: Counts
    failures: dict[str, str]
    """The first few videos that failed, each with its cause."""
    verdicts: dict[str, int] = field(default_factory=dict)
    suspects: list[Suspect] = field(default_factory=list)
    """The few most suspicious videos, flagged or not, without their copies."""
    files: list[str] = field(default_factory=list)
    skipped_submission: str | None = None
    """Why the default format could not hold the videos' names."""
    n_unchanged: int = 0
    """The videos whose results are an earlier run's."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The first few files that were skipped, each with the reason."""
    news: News | None = None

    @classmethod
    def of(
        cls, outcomes: Sequence[Outcome], skipped: Mapping[UPath, str], **rest: Any
    ) -> "Summary":
        failures = ((o.video.name, o.error) for o in outcomes if o.error and not o.removed)
        reasons = {printable(path): why for path, why in islice(skipped.items(), N_LISTED)}
        counts = Counts.of(outcomes, len(skipped))
        return cls(counts, dict(islice(failures, N_LISTED)), skipped=reasons, **rest)
