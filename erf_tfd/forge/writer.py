"""Encode frames and samples as H.264 or MPEG-4, and AAC."""

import io
from typing import Literal

import av
import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.media.encoding import encode_aac


def encode_mp4(
    frames: np.ndarray | None,
    samples: np.ndarray | None,
    *,
    crf: int = 23,
    codec: Literal["h264", "mpeg4"] = "h264",
    side: int | None = None,
    key_frame_interval: int = 250,
    sound_rate_hz: int = 44_100,
    sound_bits_per_second: int = 64_000,
) -> bytes:
    """Encode RGB bytes [frames, height, width, 3] at 25 fps and mono samples at 16 kHz."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        packets: list[av.Packet] = []
        if frames is not None:
            options = {"crf": str(crf), "preset": "veryfast"}
            if codec == "mpeg4":  # It has no CRF. This quantiser looks about as good.
                options = dict.fromkeys(("qmin", "qmax"), str(round(2 ** ((crf - 12) / 6))))
            options |= {"g": str(key_frame_interval), "threads": "1"}
            video = container.add_stream(codec, FRAME_RATE_HZ, options)
            video.cctx.height, video.cctx.width = (side, side) if side else frames.shape[1:3]
        if samples is not None:
            packets += encode_aac(container, samples, sound_rate_hz, sound_bits_per_second)
        if frames is not None:
            for frame in frames:
                packets += video.encode(av.VideoFrame.from_ndarray(frame, format="rgb24"))
            packets += video.encode(None)
        container.mux(packets)
    return file.getvalue()
