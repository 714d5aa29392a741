"""decord as the reader of a file's frames. Their times still come from the container."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from erf_tfd.clock import FRAME_RATE_HZ
from erf_tfd.errors import MediaError
from erf_tfd.media.timeline import TimedFrame, packet_spans

BT_2020 = (9, 10)
"""As FFmpeg numbers colour spaces."""


def decord_frames(container: InputContainer, stream: Any) -> Iterator[TimedFrame]:
    import decord

    spans = np.array(packet_spans(container, stream)).reshape(-1, 2)
    try:
        reader = decord.VideoReader(container.name, num_threads=1)
        if len(reader) != len(spans):
            raise _refusal(f"it finds {len(reader)} frames, and the container has {len(spans)}")
        starts = reader.get_frame_timestamp(range(len(reader)))[:, 0]
        if abs(starts - spans[:, 0]).max() > 0.5 / FRAME_RATE_HZ:
            raise _refusal("its clock is not the container's")
        container.seek(0)
        _check(next(container.decode(stream)))
        for start, end in spans.tolist():
            frame = av.VideoFrame.from_ndarray(reader.next().asnumpy(), format="rgb24")
            yield TimedFrame(frame, start, end, after_damage=False)
    except (decord.DECORDError, RuntimeError) as error:
        raise _refusal("it cannot decode it") from error


def _check(first: av.VideoFrame) -> None:
    if "DISPLAYMATRIX" in first.side_data:
        raise _refusal("the picture is stored turned or mirrored")
    if first.colorspace in BT_2020:
        raise _refusal("it does not know the colours of BT.2020")


def _refusal(cause: str) -> MediaError:
    return MediaError(f"decord would misread this file, as {cause}: unset ERF_TFD_READER")
