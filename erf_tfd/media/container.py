"""Open a media file, choose its streams, and time their frames from one origin."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from upath import UPath

from erf_tfd.clock import FRAME_RATE_HZ
from erf_tfd.errors import MediaError

# Broadcast containers restart their clocks. As in FFmpeg, a longer jump is a restart, not a gap.
LONGEST_BROADCAST_GAP_SECONDS = 10.0
LONGEST_STEP_BACK_SECONDS = 0.5
# Streams may honestly end a little before the length in the header.
LENGTH_TOLERANCE_SECONDS = 0.5


@dataclass(frozen=True)
class TimedFrame:
    frame: Any
    """PyAV's audio or video frame."""
    start_seconds: float
    end_seconds: float
    after_damage: bool
    """Whether data was lost just before this frame, or within it."""


@contextmanager
def open_container(path: UPath) -> Iterator[InputContainer]:
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise MediaError("the file is empty")
            file.seek(0)
            # With no protocol allowed, a playlist cannot make FFmpeg open other files or URLs.
            options = {"protocol_whitelist": "none"}
            with av.open(file, "r", container_options=options, metadata_errors="replace") as opened:
                if not picture_stream(opened) and not sound_stream(opened):
                    raise MediaError("the file has no picture or sound that can be decoded")
                _check_index(opened, path.stat().st_size)
                yield opened
    except av.FFmpegError as error:
        raise MediaError(f"not a media file, or a truncated one: {error.strerror}") from error
    except OSError as error:
        raise MediaError(f"the file cannot be read: {error.strerror or error}") from error


def picture_stream(container: InputContainer) -> av.VideoStream | None:
    moving = [
        stream
        for stream in container.streams.video
        if not stream.disposition & Disposition.attached_pic  # Cover art.
    ]
    return _preferred(moving, container.streams.best("video"))


def sound_stream(container: InputContainer) -> av.AudioStream | None:
    return _preferred(list(container.streams.audio), container.streams.best("audio"))


def _preferred(streams: list[Any], best: Any) -> Any:
    decodable = [stream for stream in streams if stream.codec_context is not None]
    return best if best in decodable else next(iter(decodable), None)


def timed_frames(container: InputContainer, stream: Any) -> Iterator[TimedFrame]:
    """Decode one stream. Times count from the container's start, which all its streams share."""
    origin = (container.start_time or 0) / av.time_base
    restarts = bool(container.format.flags & av.format.Flags.ts_discont.value)
    expected: float | None = None
    for frame, after_damage in _decode(container, stream):
        start = (expected or 0.0) if frame.time is None else frame.time - origin
        if restarts and expected is not None:
            jump = start - expected
            if not -LONGEST_STEP_BACK_SECONDS < jump < LONGEST_BROADCAST_GAP_SECONDS:
                origin, start = origin + jump, expected
        expected = start + _length_seconds(frame, stream)
        yield TimedFrame(frame, start, expected, after_damage)


def _length_seconds(frame: Any, stream: Any) -> float:
    if stream.type == "audio":
        return frame.samples / frame.sample_rate
    if frame.duration and frame.time_base:
        return float(frame.duration * frame.time_base)
    return 1 / float(stream.guessed_rate or FRAME_RATE_HZ)


def _decode(container: InputContainer, stream: Any) -> Iterator[tuple[Any, bool]]:
    # Runs work on several files at once, and FFmpeg's own threads can hang beside torch's.
    stream.codec_context.thread_count = 1
    data_end_seconds, lost, decoded = 0.0, False, False
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            packet_end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
            data_end_seconds = max(data_end_seconds, packet_end)
        if packet.stream.index != stream.index:
            continue
        try:
            frames = packet.decode()
        except av.FFmpegError:
            lost = True
            continue
        for frame in frames:
            # A capture that starts between key frames is ordinary, not damaged.
            yield frame, (lost and decoded) or frame.is_corrupt
            lost, decoded = False, True
    if lost and not decoded:
        raise MediaError(f"none of the {stream.type} stream can be decoded")
    _check_length(container, data_end_seconds)


def _check_index(container: InputContainer, n_bytes: int) -> None:
    """An MP4's index says where every packet lies, so truncation shows before decoding."""
    if "mp4" not in container.format.name:
        return
    lasts = [stream.index_entries[-1] for stream in container.streams if stream.index_entries]
    n_needed = max((entry.pos + entry.size for entry in lasts), default=0)
    if n_needed > n_bytes:
        raise MediaError(f"the file is truncated: it has {n_bytes:,} of {n_needed:,} bytes")


def _check_length(container: InputContainer, data_end_seconds: float) -> None:
    """Compare with the header, in the formats whose header states a length and not a guess."""
    if container.format.name in ("matroska,webm", "flac", "flv"):
        stated = (container.duration or 0) / av.time_base
    elif container.format.name == "avi" and (video := picture_stream(container)):
        stated = float(video.frames * (video.time_base or 0))
    else:
        return
    if data_end_seconds < stated - LENGTH_TOLERANCE_SECONDS:
        raise MediaError(
            f"the file is truncated: it ends after {data_end_seconds:.1f} of {stated:.1f} s"
        )
