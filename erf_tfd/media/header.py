"""A file's streams and length, without keeping anything that is decoded."""

from collections import deque
from dataclasses import dataclass, replace

import av

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.media.container import open_container, picture_stream, sound_stream
from erf_tfd.media.picture import Picture
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source


@dataclass(frozen=True)
class Header:
    modalities: tuple[Modality, ...]
    seconds: float
    """Zero if none is stated. It may be wrong."""
    n_sound_tracks: int


def read_header(source: Source) -> Header:
    with open_container(source.path) as container:
        streams = (source.sidecar or sound_stream(container), picture_stream(container))
        modalities = tuple(m for m, stream in zip(MODALITIES, streams, strict=True) if stream)
        return Header(
            modalities, (container.duration or 0) / av.time_base, len(container.streams.audio)
        )


def decoded_seconds(source: Source) -> float:
    streams = Sound(source), Picture(replace(source, face="whole"), size=16)
    for stream in streams:
        deque(stream, maxlen=0)
    return max(stream.end_seconds for stream in streams)
