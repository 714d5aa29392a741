"""Find the streams of a file that are read otherwise than release 0.1.0 read them.

What that release stored of any other stream still holds. Telling them apart takes one decode of
the file, and no encoder.
"""

from collections import deque
from dataclasses import replace
from threading import Event

from erf_tfd.core.clock import MODALITIES
from erf_tfd.errors import DecoderProcessError, MediaError, TransientError
from erf_tfd.media.blocks import Stream
from erf_tfd.media.isolation import decode_in_subprocess
from erf_tfd.media.picture import Picture
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source

FRAME_PIXELS = 64


def with_revisions(source: Source, copy: Source, stop: Event | None = None) -> Source:
    """Decode a source's local copy, and set `revised`."""
    pairs = zip(MODALITIES, (Sound(copy), Picture(copy, FRAME_PIXELS)), strict=True)
    return replace(source, revised=tuple(m for m, stream in pairs if _is_revised(stream, stop)))


def _is_revised(stream: Stream, stop: Event | None) -> bool:
    try:
        deque(decode_in_subprocess(stream, stop), maxlen=0)
    except (TransientError, DecoderProcessError):
        raise
    except MediaError:  # That release passed some files that are cut off or too large.
        return True
    return bool(stream.is_revised or stream.others or stream.notes)
