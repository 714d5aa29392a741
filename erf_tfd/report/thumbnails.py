"""Choose the videos and segments that get a thumbnail.

A thumbnail takes a second decode, so their number does not grow with the run. For any other
segment, the page shows a frame of the source file itself.
"""

from collections.abc import Sequence
from threading import Event

from erf_tfd.media.isolation import iterate_in_subprocess
from erf_tfd.media.source import Source
from erf_tfd.outputs.rereading import attach
from erf_tfd.outputs.tables import Outcome, most_suspicious, without_duplicates
from erf_tfd.report.stills import stills

MOST_VIDEOS = 200
MOST_SEGMENTS = 6


def add_thumbnails(outcomes: Sequence[Outcome], workers: int | None = None) -> list[Outcome]:
    """Add thumbnails to the likeliest fakes that lack them, and drop those of other videos."""
    flagged = without_duplicates([outcome for outcome in outcomes if outcome.result.segments])
    chosen = most_suspicious(flagged, MOST_VIDEOS)
    return attach("thumbnails", _make, outcomes, chosen, workers)


def _make(source: Source, outcome: Outcome, stop: Event) -> tuple[bytes, ...]:
    segments = outcome.result.segments
    best = sorted(segments, key=lambda segment: -segment.score)[:MOST_SEGMENTS]
    middles = {segment: (segment.start_seconds + segment.end_seconds) / 2 for segment in best}
    found = dict(
        filter(None, iterate_in_subprocess(stills, source.path, [*middles.values()], stop=stop))
    )
    return tuple(found.get(middles[s], b"") if s in middles else b"" for s in segments)
