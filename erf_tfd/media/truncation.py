"""Notice a file that was cut short. Scoring what is left would vouch for the part that is gone."""

from typing import IO

import av
from av.container import InputContainer

from erf_tfd.errors import MediaError
from erf_tfd.media.matroska import count_stated_bytes

MATROSKA = "matroska,webm"
# Writers may honestly end a little before the length in their header.
TOLERANCE_BYTES = 1024
TOLERANCE_SECONDS = 0.5
# What writers that cannot go back to a header put there in place of a size.
UNKNOWN_SIZES = range(0x7F00_0000, 0x8001_0000), range(0xFFFF_0000, 2**32)


def check_header(header: bytes, n_bytes: int) -> None:
    """Refuse a WAV, AVI or AIFF file that is shorter than its first eight bytes state."""
    if not header:
        raise MediaError("the file is empty")
    stated = int.from_bytes(header[4:8], "big" if header.startswith(b"FORM") else "little")
    if header[:4] in (b"RIFF", b"FORM") and not any(stated in sizes for sizes in UNKNOWN_SIZES):
        _require(stated + 8, n_bytes, TOLERANCE_BYTES)


def check_index(container: InputContainer, n_bytes: int) -> None:
    """Refuse an MP4 whose index places a packet past the file's end."""
    if "mp4" in container.format.name:
        lasts = [stream.index_entries[-1] for stream in container.streams if stream.index_entries]
        _require(max((entry.pos + entry.size for entry in lasts), default=0), n_bytes)


def check_elements(file: IO[bytes], n_bytes: int) -> None:
    """Refuse a Matroska or WebM file that is shorter than the sizes of its blocks state."""
    _require(count_stated_bytes(file, n_bytes), n_bytes)


def check_length(container: InputContainer, data_end_seconds: float) -> None:
    """Refuse a file that ends early, in the formats whose header states a true duration."""
    stated = (container.duration or 0) / av.time_base
    trusted = container.format.name in (MATROSKA, "flac", "flv")
    if trusted and data_end_seconds < stated - TOLERANCE_SECONDS:
        raise MediaError(
            f"the file is truncated: it ends after {data_end_seconds:.1f} of {stated:.1f} s"
        )


def _require(n_needed: int, n_bytes: int, tolerance: int = 0) -> None:
    if n_bytes + tolerance < n_needed:
        raise MediaError(f"the file is truncated: it has {n_bytes:,} of {n_needed:,} bytes")
