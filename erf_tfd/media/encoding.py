"""Encode mono samples at 16 kHz."""

import av
import numpy as np
from av.container import OutputContainer

from erf_tfd.core.clock import SAMPLE_RATE_HZ


def encode_aac(
    container: OutputContainer, samples: np.ndarray, rate_hz: int, bits_per_second: int
) -> list[av.Packet]:
    """Add a sound stream, and give its packets. None can be muxed until every stream is added."""
    stream = container.add_stream("aac", rate_hz, {"aac_coder": "fast"}, layout="mono")
    stream.cctx.bit_rate = bits_per_second
    return stream.encode(sound_frame(samples)) + stream.encode(None)


def sound_frame(samples: np.ndarray) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE_HZ, 0
    return frame
