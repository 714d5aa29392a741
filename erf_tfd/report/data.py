"""What the page's script reads: JSON, compressed, in base64. No name can break out of that."""

import base64
import gzip
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import orjson
from upath import UPath

from erf_tfd.outputs.tables import Outcome, most_suspicious
from erf_tfd.storage.paths import is_local, printable

VIDEOS_PER_BLOCK = 250
MOST_UNFLAGGED_TIMELINES = 5000
REMOVED_NOTE = "removed: an earlier run's result"


def pack(value: Any) -> str:
    return base64.b64encode(gzip.compress(orjson.dumps(value), 4, mtime=0)).decode()


def table(outcomes: Sequence[Outcome]) -> str:
    """What the page needs of every video to open, in the order of the results."""
    return pack([_row(outcome) for outcome in outcomes])


def details(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Pack the videos' details in blocks. The page unpacks one when a video in it is chosen."""
    unflagged = [outcome for outcome in outcomes if outcome.result.verdict == "real"]
    near_misses = set(map(id, most_suspicious(unflagged, MOST_UNFLAGGED_TIMELINES)))
    for start in range(0, len(outcomes), VIDEOS_PER_BLOCK):
        block = outcomes[start : start + VIDEOS_PER_BLOCK]
        yield pack([_detail(o, o.result.verdict == "fake" or id(o) in near_misses) for o in block])


def link(path: UPath | None) -> str | None:
    """The path of a local file's URL."""
    if path is None or not is_local(path):
        return None
    return "/" + quote(os.fsencode(path.path).lstrip(b"/"), safe="/:")


def _row(outcome: Outcome) -> list[Any]:
    result = outcome.result
    figures = (
        *(result.fake_probability, result.audio_probability, result.visual_probability),
        result.duration_seconds,
    )
    notes = [outcome.error] if outcome.error else [*result.notes]
    return [
        outcome.video.name,
        "failed" if outcome.error else result.verdict,
        *(figure and round(float(figure), 4) for figure in figures),
        "; ".join([REMOVED_NOTE] * bool(outcome.removed) + notes),
        [
            (s.modality, round(s.start_seconds, 3), round(s.end_seconds, 3), round(s.score, 2))
            for s in result.segments
        ],
    ]


def _detail(outcome: Outcome, has_timeline: bool) -> dict[str, Any]:
    source = outcome.video.source
    return {
        "source": printable(source.path),
        "link": link(source.path),
        "sidecarLink": link(source.sidecar),
        "timeline": outcome.timeline if has_timeline else (),
        "thumbnails": [base64.b64encode(jpeg).decode() for jpeg in outcome.thumbnails],
    }
