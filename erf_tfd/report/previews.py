"""Choose the segments that get a preview clip, which plays where the source file does not."""

from collections.abc import Sequence
from threading import Event

from erf_tfd.media.isolation import iterate_in_subprocess
from erf_tfd.media.source import Source
from erf_tfd.outputs.rereading import attach
from erf_tfd.outputs.tables import Outcome, most_suspicious, without_duplicates
from erf_tfd.report.preview_clips import preview_clips

MOST_VIDEOS = 50
"""Of all videos, and as many of the new ones, which an archive's old fakes would crowd out."""
MOST_SEGMENTS = 3


def add_previews(outcomes: Sequence[Outcome], workers: int | None = None) -> list[Outcome]:
    """Add clips to the likeliest fakes that lack them, and drop those of other videos."""
    flagged = [outcome for outcome in outcomes if outcome.result.segments and not outcome.removed]
    originals = without_duplicates(flagged)
    groups = originals, [outcome for outcome in originals if outcome.is_new]
    chosen = [outcome for group in groups for outcome in most_suspicious(group, MOST_VIDEOS)]
    return attach("previews", _make, outcomes, chosen, workers)


def _make(source: Source, outcome: Outcome, stop: Event) -> tuple[bytes, ...]:
    segments = outcome.result.segments
    best = sorted(segments, key=lambda segment: -segment.score)[:MOST_SEGMENTS]
    replies = iterate_in_subprocess(preview_clips, source, best, stop=stop)
    clips = dict(zip(best, (reply for reply in replies if reply is not None), strict=True))
    return tuple(clips.get(segment, b"") for segment in segments)
