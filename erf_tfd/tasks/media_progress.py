"""A run's progress in seconds of media, which moves during a long video too."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

from erf_tfd.core.clock import Modality
from erf_tfd.core.limits import LONGEST_SECONDS
from erf_tfd.errors import MediaError
from erf_tfd.media.header import Header, read_header
from erf_tfd.media.isolation import call_in_subprocess
from erf_tfd.media.source import Source
from erf_tfd.runtime.hardware import count_cores
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import Status, time_left

N_HEADERS = 64
LARGE_BYTES = 2**20


class ShardProgress(NamedTuple):
    """What a worker says of a shard."""

    shard: int
    seconds: float
    """Just decoded of one stream or, once the shard is finished, of all its videos."""
    is_finished: bool = False


@dataclass
class _Shard:
    n_videos: int
    n_bytes: int = 0
    stated_seconds: float = 0
    stated_bytes: int = 0
    """Of the files whose headers were read."""
    n_passes: float = 1
    """How often each second is decoded."""
    done_seconds: float = 0
    is_finished: bool = False


def read_largest_headers(sources: Sequence[Source]) -> dict[Source, Header]:
    """Read the headers of the few largest files. Those of a whole archive would take minutes."""

    def read(source: Source) -> Header | None:
        with suppress(MediaError):  # Extraction will report the cause.
            return call_in_subprocess(read_header, source)
        return None

    largest = heapq.nlargest(N_HEADERS, (s for s in sources if _size(s) > LARGE_BYTES), key=_size)
    headers = zip(largest, map_in_threads(read, largest, count_cores()), strict=True)
    return {source: h for source, h in headers if h and 0 < h.seconds <= LONGEST_SECONDS}


class MediaProgress:
    """Adds up the workers' reports. A file with no header here is estimated by its size."""

    def __init__(
        self,
        shards: Sequence[Sequence[Source]],
        headers: dict[Source, Header],
        passes: Sequence[Modality],
    ) -> None:
        """`passes` has the stream that each encoder decodes."""
        self._shards, self._lock = [], Lock()
        for sources in shards:
            shard = _Shard(len(sources), sum(map(_size, sources)), n_passes=len(passes))
            if stated := {
                s: headers[s] for s in sources if _size(s) > LARGE_BYTES and s in headers
            }:
                shard.stated_bytes = sum(map(_size, stated))
                shard.stated_seconds = sum(header.seconds for header in stated.values())
                work = sum(h.seconds for h in stated.values() for m in passes if m in h.modalities)
                shard.n_passes = max(1, work / shard.stated_seconds)
            self._shards.append(shard)

    def add(self, report: ShardProgress) -> None:
        with self._lock:
            if report.is_finished:
                shard = self._shards[report.shard]
                shard.done_seconds, shard.is_finished = report.seconds, True
            elif not (shard := self._shards[report.shard]).is_finished:
                shard.done_seconds += report.seconds / shard.n_passes

    def status(self, elapsed_seconds: float) -> Status:
        finished = [shard for shard in self._shards if shard.is_finished]
        n_done, n_videos = (sum(s.n_videos for s in own) for own in (finished, self._shards))
        done, total = sum(shard.done_seconds for shard in self._shards), self._total_seconds()
        text = f"{n_done:,} of {n_videos:,} videos, {_clock(done)}"
        if total and n_done < n_videos:
            text += f" of about {_clock(total)}"
        text += " of media"
        if total and done and n_done < n_videos:
            text += f", {time_left(done, total, elapsed_seconds)}"
        return Status(done, total, text)

    def _total_seconds(self) -> float | None:
        """Estimate the whole run's seconds. None until something shows how long a byte lasts."""
        known = [
            (s.done_seconds, s.n_bytes) if s.is_finished else (s.stated_seconds, s.stated_bytes)
            for s in self._shards
        ]
        # The largest files have a higher bitrate than the rest, and are a guide only at first.
        others = [
            (max(0, s.done_seconds - s.stated_seconds), s.n_bytes - s.stated_bytes)
            for s in self._shards
            if s.is_finished and s.n_bytes > s.stated_bytes
        ]
        seconds, n_bytes = map(sum, zip(*others or known, strict=True))
        if not n_bytes:
            return None
        return sum(
            max(s.done_seconds, own_seconds + (s.n_bytes - own_bytes) * seconds / n_bytes)
            for s, (own_seconds, own_bytes) in zip(self._shards, known, strict=True)
        )


def _size(source: Source) -> int:
    return source.stamp.n_bytes if source.stamp else 0


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60:,}:{minutes % 60:02}:{rest:02}"
