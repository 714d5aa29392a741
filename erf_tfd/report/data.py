"""What the page's script reads: JSON, compressed, in base64. No name can break out of that."""

import base64
import gzip
import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import orjson
from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.datasets.lists import quote_name
from erf_tfd.media.source import Source
from erf_tfd.outputs.tables import Outcome, find_duplicates, most_suspicious
from erf_tfd.report.preview_clips import clip_frames
from erf_tfd.result import Segment
from erf_tfd.storage.paths import is_local, printable

VIDEOS_PER_BLOCK = 250
MOST_UNFLAGGED_TIMELINES = 5000
CONTENT_ID_DIGITS = 20
"""Users' browsers keep marks under these ids, so their form must stay."""
REMOVED_NOTE = "removed: an earlier run's result"


def pack(value: Any) -> str:
    return base64.b64encode(gzip.compress(orjson.dumps(value), 4, mtime=0)).decode()


def table(outcomes: Sequence[Outcome]) -> str:
    """What the page needs of every video to open, in the order of the results."""
    return pack([*map(_row, outcomes, find_duplicates(outcomes))])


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


def _row(outcome: Outcome, original: str | None) -> list[Any]:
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
        [*map(_segment, result.segments)],
        _content_id(outcome.video.source),
        outcome.is_new,
        bool(outcome.removed),
        original,
    ]


def _segment(segment: Segment) -> tuple[Any, ...]:
    times = round(segment.start_seconds, 3), round(segment.end_seconds, 3)
    box = segment.box and [round(share, 3) for share in segment.box]
    place = (segment.track_name, box) if segment.track or segment.channels or box else ()
    return segment.modality, *times, round(segment.score, 2), *place


def _content_id(source: Source) -> str:
    """Identify a video by its content, or by its path if it could not be read."""
    digest = source.digest or hashlib.sha256(os.fsencode(str(source.path))).hexdigest()
    return digest[:CONTENT_ID_DIGITS] + (source.sidecar_digest or "")[:CONTENT_ID_DIGITS]


def _detail(outcome: Outcome, has_timeline: bool) -> dict[str, Any]:
    source = outcome.video.source
    return {
        "source": (shown := printable(source.path)),
        "labelName": None if (name := quote_name(source.path)) == shown else name,
        "nBytes": source.stamp and source.stamp.n_bytes,
        "candidates": [*map(_segment, outcome.result.candidates)],
        "previews": [*map(_preview, outcome.result.segments, outcome.previews)],
        "link": link(source.path),
        "sidecarLink": link(source.sidecar),
        "timeline": outcome.timeline if has_timeline else (),
        "thumbnails": [base64.b64encode(jpeg).decode() for jpeg in outcome.thumbnails],
    }


def _preview(segment: Segment, mp4: bytes) -> dict[str, Any] | None:
    frames = clip_frames(segment)
    times = {"start": frames.start / FRAME_RATE_HZ, "end": frames.stop / FRAME_RATE_HZ}
    return {**times, "mp4": base64.b64encode(mp4).decode()} if mp4 else None
