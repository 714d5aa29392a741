"""Decode one stream, and time its frames from the origin that all the file's streams share."""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import av
from av.container import InputContainer

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.core.limits import check_pixels, check_seconds
from erf_tfd.errors import MediaError
from erf_tfd.media.truncation import check_length

# As in FFmpeg: a longer jump is a clock that restarted or a damaged timestamp, and not a gap.
LONGEST_GAP_SECONDS = 10.0
LONGEST_STEP_BACK_SECONDS = 0.5
LONGEST_UNSTATED_GAP_SECONDS = 3600.0
DECODE_ORDER_FORMATS = ("avi", "asf")
"""These time their packets in the order of decoding, which B-frames do not follow."""
REORDERED_FRAMES = 8
PRIMING_SAMPLES = {"aac": (1024, 2048, 2112), "mp3": (1105,), "mp2": (481,), "ac3": (256,)}
"""What the usual encoders put before the sound."""
ROUNDING_SECONDS = 0.00075
"""Matroska and FLV round times to the millisecond."""


@dataclass(frozen=True)
class TimedFrame:
    frame: Any
    """PyAV's audio or video frame."""
    start_seconds: float
    end_seconds: float
    after_damage: bool
    """Whether data was lost just before this frame, or within it."""


def timed_frames(container: InputContainer, stream: Any) -> Iterator[TimedFrame]:
    frames = _decode(container, stream)
    shuffled = stream.type == "video" and container.format.name in DECODE_ORDER_FORMATS
    return _with_sorted_times(frames) if shuffled else frames


def priming_seconds(container: InputContainer) -> float:
    """Measure how long the file holds only its sound encoder's priming, before the picture starts.

    MP4 hides the priming, and a copy in MPEG-TS or Matroska delays the picture by it instead. It is
    left out, so that the same content falls on the same ticks of the clock.
    """

    def start(stream: Any) -> float:
        seconds = float((stream.start_time or 0) * (stream.time_base or 0))
        return seconds - (container.start_time or 0) / av.time_base

    delay = min(map(start, container.streams.video), default=0.0)
    primings = (
        n_samples / sound.cctx.sample_rate
        for sound in container.streams.audio
        if sound.cctx and sound.cctx.sample_rate and abs(start(sound)) < ROUNDING_SECONDS
        for n_samples in PRIMING_SAMPLES.get(sound.cctx.codec.canonical_name, ())
    )
    return delay if any(abs(delay - own) < ROUNDING_SECONDS for own in primings) else 0.0


def check_packet_times(container: InputContainer) -> None:
    """Read the file through without decoding it, and refuse it if it lasts too long."""
    clock = _Clock(container)
    for packet in container.demux():
        clock.place(packet)
        check_seconds(clock.end - clock.origin)


def _decode(container: InputContainer, stream: Any) -> Iterator[TimedFrame]:
    # Runs work on several files at once, and FFmpeg's own threads can hang beside torch's.
    stream.cctx.thread_count = 1
    clock = _Clock(container)
    end, lost, decoded = 0.0, False, False
    tick = float(stream.time_base or 0)
    usual_seconds = 1 / float((stream.type == "video" and stream.guessed_rate) or FRAME_RATE_HZ)
    for packet in container.demux():
        placed = clock.place(packet)
        if packet.stream_index != stream.index:
            continue
        try:
            frames: list[Any] = packet.decode() if placed else []
        except av.FFmpegError:
            frames, placed = [], False
        if stream.type == "video":  # Any packet may bring a new size, whatever the header said.
            for picture in (stream.cctx, *frames):
                check_pixels(picture.width, picture.height)
        lost |= not placed
        for frame in frames:
            start = end if frame.time is None else frame.time - clock.origin
            end = start + (_length_seconds(frame, tick) or usual_seconds)
            if clock.priming and end < ROUNDING_SECONDS:
                continue
            # A capture that starts between key frames is ordinary, not damaged.
            yield TimedFrame(frame, start, end, (lost and decoded) or frame.is_corrupt)
            lost, decoded = False, True
    if lost and not decoded:
        raise MediaError(f"none of the {stream.type} stream can be decoded")
    check_length(container, clock.end)


class _Clock:
    """Follows the packets of every stream, so that a restart moves them all by the same amount."""

    def __init__(self, container: InputContainer) -> None:
        self.end = (container.start_time or 0) / av.time_base
        self.priming = priming_seconds(container)
        self.origin = self.end + self.priming
        self._restarts = bool(av.format.Flags(container.format.flags) & av.format.Flags.ts_discont)
        self._stated_end = container.duration and self.end + container.duration / av.time_base
        self._newest_offset = 0.0
        self._offsets: dict[int, float] = {}
        self._latest: dict[int, float] = {}
        # Asking each packet would cost as much as decoding its sound.
        self._ticks = {s.index: float(s.time_base) for s in container.streams if s.time_base}

    def place(self, packet: av.Packet) -> bool:
        """Move a packet past any restarts. False if its time is impossible."""
        ticks = packet.pts if packet.dts is None else packet.dts
        if ticks is None or not (tick := self._ticks.get(packet.stream_index)):
            return True
        if self._restarts:
            if not isinstance(packet.stream, av.AudioStream | av.VideoStream):
                return True
            shift = round(self._offset(packet.stream_index, ticks * tick) / tick)
            packet.pts = None if packet.pts is None else packet.pts + shift
            packet.dts = None if packet.dts is None else packet.dts + shift
        start = (ticks if packet.pts is None else packet.pts) * tick
        limit = self._stated_end or self.end + LONGEST_UNSTATED_GAP_SECONDS
        if start > max(self.end, limit) + LONGEST_GAP_SECONDS:
            return False
        self.end = max(self.end, start + (packet.duration or 0) * tick)
        return True

    def _offset(self, index: int, seconds: float) -> float:
        earliest = self._latest.get(index, -float("inf")) - LONGEST_STEP_BACK_SECONDS
        known = {self._offsets.get(index, self._newest_offset), self._newest_offset}
        possible = [o for o in known if earliest < seconds + o < self.end + LONGEST_GAP_SECONDS]
        if not possible:
            self._newest_offset = self.end - seconds
            possible = [self._newest_offset]
        offset = self._offsets[index] = min(possible, key=lambda o: abs(seconds + o - self.end))
        self._latest[index] = seconds + offset
        return offset


def _length_seconds(frame: Any, tick: float) -> float:
    if isinstance(frame, av.AudioFrame):
        return frame.samples / frame.sample_rate
    return (frame.duration or 0) * tick


def _with_sorted_times(frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    waiting: deque[TimedFrame] = deque()
    times: list[tuple[float, float]] = []

    def oldest() -> TimedFrame:
        start, end = heapq.heappop(times)
        return replace(waiting.popleft(), start_seconds=start, end_seconds=end)

    for timed in frames:
        waiting.append(timed)
        heapq.heappush(times, (timed.start_seconds, timed.end_seconds))
        if len(waiting) > REORDERED_FRAMES:
            yield oldest()
    while waiting:
        yield oldest()
