"""Open a media file, choose its streams, and time their frames from one origin."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition
from upath import UPath

from erf_tfd.clock import FRAME_RATE_HZ
from erf_tfd.errors import MediaError
from erf_tfd.media.truncation import check_header, check_index, check_length

# Broadcast containers restart their clocks. As in FFmpeg, a longer jump is a restart, not a gap.
LONGEST_BROADCAST_GAP_SECONDS = 10.0
LONGEST_STEP_BACK_SECONDS = 0.5


@dataclass(frozen=True)
class TimedFrame:
    frame: Any
    """PyAV's audio or video frame."""
    start_seconds: float
    end_seconds: float
    after_damage: bool
    """Whether data was lost just before this frame, or within it."""


@contextmanager
def open_file(path: UPath) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            check_header(file.read(8), path.stat().st_size)
            file.seek(0)
            yield file
    except av.FFmpegError as error:
        raise MediaError(f"not a media file, or a truncated one: {error.strerror}") from error
    except OSError as error:
        raise MediaError(f"the file cannot be read: {error.strerror or error}") from error


@contextmanager
def open_container(path: UPath) -> Iterator[InputContainer]:
    # With no protocol allowed, a playlist cannot make FFmpeg open other files or URLs.
    options = {"protocol_whitelist": "none"}
    with (
        open_file(path) as file,
        av.open(file, "r", container_options=options, metadata_errors="replace") as container,
    ):
        if not picture_stream(container) and not sound_stream(container):
            raise MediaError("the file has no picture or sound that can be decoded")
        check_index(container, path.stat().st_size)
        yield container


def picture_stream(container: InputContainer) -> av.VideoStream | None:
    moving = [
        stream
        for stream in container.streams.video
        if not Disposition(stream.disposition) & Disposition.attached_pic  # Cover art.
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
            frames: list[Any] = packet.decode()
        except av.FFmpegError:
            lost = True
            continue
        for frame in frames:
            # A capture that starts between key frames is ordinary, not damaged.
            yield frame, (lost and decoded) or frame.is_corrupt
            lost, decoded = False, True
    if lost and not decoded:
        raise MediaError(f"none of the {stream.type} stream can be decoded")
    check_length(container, data_end_seconds)
