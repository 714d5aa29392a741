"""Encode stretches of a video as H.264 and AAC, for browsers. This runs in a decoding process."""

import io
import math
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import av
import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.core.tracks import Track
from erf_tfd.media.encoding import encode_aac
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from erf_tfd.report.stills import frames_at
from erf_tfd.result import Segment

MARGIN_SECONDS, LONGEST_SECONDS = 0.5, 6.0
"""The journal keeps a clip without its start, so a new margin would misplace the stored ones."""
LONGEST_SIDE_PIXELS = 480
PICTURE_OPTIONS = {"crf": "27", "preset": "veryfast", "maxrate": "300k", "bufsize": "600k"}
# A lesser search for motion takes a third off the time, and adds an eighth to the size.
PICTURE_OPTIONS["x264-params"] = "subme=1:me=dia:partitions=none:bframes=1:b-adapt=0:weightp=0"
SOUND_RATE_HZ, SOUND_BITS_PER_SECOND = 32_000, 48_000


def clip_frames(segment: Segment) -> range:
    """Give the frames of a segment's clip: the segment with a margin, or its beginning."""
    start = max(0, segment.start_seconds - MARGIN_SECONDS)
    end = min(segment.end_seconds + MARGIN_SECONDS, start + LONGEST_SECONDS)
    return range(math.floor(start * FRAME_RATE_HZ), math.ceil(end * FRAME_RATE_HZ))


def preview_clips(source: Source, segments: Sequence[Segment]) -> Iterator[bytes | None]:
    """Yield each segment's MP4, with its own sound track. None only shows that decoding goes on."""
    by_track: dict[Track | None, list[Segment]] = defaultdict(list)
    for segment in segments:
        is_apart = segment.modality == "audio" and segment.track_name
        by_track[Track(segment.track, segment.channels) if is_apart else None].append(segment)
    sounds: dict[Segment, np.ndarray] = {}
    for track, own in by_track.items():
        cut = yield from _cut_sound(replace(source, track=track), [*map(clip_frames, own)])
        sounds.update(zip(own, cut, strict=True))
    for segment in segments:
        yield (yield from _encode(source, clip_frames(segment), sounds[segment]))


def _cut_sound(source: Source, spans: Sequence[range]) -> Generator[None, None, list[np.ndarray]]:
    """Return each span's samples, as the model heard them."""
    parts: list[list[np.ndarray]] = [[np.empty((0, SAMPLES_PER_FRAME))] for _ in spans]
    position = 0
    for block in Sound(source):
        for span, own in zip(spans, parts, strict=True):
            if position < span.stop and span.start < position + len(block.values):
                own.append(block.values[max(0, span.start - position) : span.stop - position])
        if (position := position + len(block.values)) >= max(span.stop for span in spans):
            break
        yield None
    return [np.concatenate(own, dtype=np.float32).ravel() for own in parts]


def _encode(source: Source, span: range, samples: np.ndarray) -> Generator[None, None, bytes]:
    file, picture = io.BytesIO(), None
    packets: list[av.Packet] = []
    with av.open(file, "w", format="mp4") as container:
        for shown in frames_at(source.path, [(frame + 0.5) / FRAME_RATE_HZ for frame in span]):
            if shown is None:
                yield None
                continue
            if picture is None:
                picture = container.add_stream("h264", FRAME_RATE_HZ, PICTURE_OPTIONS)
                picture.cctx.height, picture.cctx.width = shown.draw(LONGEST_SIDE_PIXELS).shape[:2]
                picture.cctx.thread_count = 1
            pixels = shown.canvas.draw(shown.frame, picture.cctx.width, picture.cctx.height)
            packets += picture.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels)))
        packets += picture.encode(None) if picture else []
        if len(samples):
            packets += encode_aac(
                container, samples.clip(-1, 1), SOUND_RATE_HZ, SOUND_BITS_PER_SECOND
            )
        container.mux(packets)
    return file.getvalue()
