"""decord as the reader of a file's frames.

It reports neither damage nor a wrong clock, so the default reader goes through the file first.
"""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.errors import MediaError, installation_errors
from erf_tfd.media.colours import has_rare_matrix
from erf_tfd.media.container import RESTARTING_FORMATS
from erf_tfd.media.timestamps import TimedFrame, timed_frames
from erf_tfd.media.tone_mapping import is_hdr

BT_2020 = 9
"""As FFmpeg numbers colour matrices."""


def decord_frames(container: InputContainer, stream: Any) -> Iterator[TimedFrame]:
    with installation_errors("decord", "reinstall it, or unset ERF_TFD_READER"):
        import decord

    if container.format.name in RESTARTING_FORMATS:
        raise _refusal("it loses its place in an MPEG stream")
    if not (spans := [_span(timed) for timed in timed_frames(container, stream)]):
        return
    try:
        reader = decord.VideoReader(container.name, num_threads=1)
        if len(reader) != len(spans):
            raise _refusal(f"it finds {len(reader)} frames, and there are {len(spans)}")
        starts = reader.get_frame_timestamp(range(len(reader)))[:, 0]
        if abs(starts - np.array(spans)[:, 0]).max() > 0.5 / FRAME_RATE_HZ:
            raise _refusal("its clock is not the container's")
        for start, end in spans:
            frame = av.VideoFrame.from_ndarray(reader.next().asnumpy(), format="rgb24")
            yield TimedFrame(frame, start, end, after_damage=False)
    except (decord.DECORDError, RuntimeError) as error:
        raise _refusal("it cannot decode it") from error


def _span(timed: TimedFrame) -> tuple[float, float]:
    if timed.after_damage:
        raise _refusal("the picture is damaged")
    if "DISPLAYMATRIX" in timed.frame.side_data:
        raise _refusal("the picture is stored turned or mirrored")
    if timed.frame.colorspace == BT_2020 or has_rare_matrix(timed.frame) or is_hdr(timed.frame):
        raise _refusal("it does not know the colours of HDR, BT.2020, YCgCo or ICtCp")
    return timed.start_seconds, timed.end_seconds


def _refusal(cause: str) -> MediaError:
    return MediaError(f"decord would misread this file, as {cause}: unset ERF_TFD_READER")
