"""Open a media file, and choose its streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition
from upath import UPath

from erf_tfd.core.limits import MOST_PIXELS, check_pixels, check_seconds
from erf_tfd.errors import MediaError, read_error
from erf_tfd.media.timestamps import check_packet_times
from erf_tfd.media.truncation import MATROSKA, check_elements, check_header, check_index
from erf_tfd.storage.paths import STORAGE_ERRORS

NO_PROTOCOLS = {"protocol_whitelist": "none"}
"""With these options, a playlist cannot make FFmpeg open other files or URLs."""
RESTARTING_FORMATS = ("mpegts", "mpeg")
"""Their clocks may jump or wrap, which makes nonsense of the length that FFmpeg works out."""
LARGEST_MEASURED_BYTES = 4 * 10**9
"""Reading a larger file through could be taken for a hang."""


@contextmanager
def open_file(path: UPath) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            check_header(file.read(8), path.stat().st_size)
            file.seek(0)
            yield file
    except av.FFmpegError as error:
        raise MediaError(f"not a media file, or a truncated one: {error.strerror}") from error
    except STORAGE_ERRORS as error:
        raise read_error(error) from error


@contextmanager
def open_container(path: UPath) -> Iterator[InputContainer]:
    bounded = {"max_pixels": str(MOST_PIXELS)}
    with (
        open_file(path) as file,
        av.open(file, "r", options=bounded, container_options=NO_PROTOCOLS) as container,
    ):
        if picture := picture_stream(container):
            check_pixels(picture.cctx.width, picture.cctx.height)
        if not picture and not sound_stream(container):
            raise MediaError("the file has no picture or sound that can be decoded")
        check_index(container, path.stat().st_size)
        check_seconds(_stated_seconds(container))
        yield container


@contextmanager
def open_to_decode(path: UPath) -> Iterator[InputContainer]:
    """Open a file, and if it states no length, first check that it is whole and not too long."""
    with open_container(path) as container:
        if _stated_seconds(container):
            yield container
            return
        n_bytes = path.stat().st_size
        if container.format.name == MATROSKA:
            with open_file(path) as file:
                check_elements(file, n_bytes)
        if n_bytes <= LARGEST_MEASURED_BYTES:
            check_packet_times(container)
    with open_container(path) as container:
        yield container


def _stated_seconds(container: InputContainer) -> float:
    """Return the file's stated length, or zero if it states none that can be believed."""
    restarts = container.format.name in RESTARTING_FORMATS
    return 0 if restarts else (container.duration or 0) / av.time_base


def moving_streams(container: InputContainer) -> list[av.VideoStream]:
    return [
        stream
        for stream in container.streams.video
        if not Disposition(stream.disposition) & Disposition.attached_pic  # Cover art.
    ]


def picture_stream(container: InputContainer) -> av.VideoStream | None:
    return _preferred(moving_streams(container), container.streams.best("video"))


def sound_stream(container: InputContainer) -> av.AudioStream | None:
    return _preferred(list(container.streams.audio), container.streams.best("audio"))


def _preferred(streams: list[Any], best: Any) -> Any:
    decodable = [stream for stream in streams if stream.cctx is not None]
    return best if best in decodable else next(iter(decodable), None)
