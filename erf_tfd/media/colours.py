"""Scale a frame and convert its colours, also from the matrices that FFmpeg's scaler refuses."""

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, ColorTrc, VideoReformatter

from erf_tfd.media.tone_mapping import HLG_LIGHT, PQ_LIGHT, SIGNALS, is_hdr, tone_map

# Matrices are numbered as in ITU-T H.273.
SCALER_MATRICES = (0, 1, 2, 4, 5, 6, 7, 9)
YCGCO_GAINS = {8: (1, 1, 1), 16: (4, 2, 2), 17: (2, 1, 1)}
"""The two reversible forms are stored with bits to spare, and with their chroma doubled."""
ICTCP = 14

RGB_TO_YCGCO = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) / 4
# From ITU-R BT.2100.
RGB_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
PQ_LMS_TO_ICTCP = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
HLG_LMS_TO_ICTCP = np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096


def has_rare_matrix(frame: av.VideoFrame) -> bool:
    is_rgb = frame.format.is_rgb or frame.format.has_palette
    return frame.colorspace not in SCALER_MATRICES and not is_rgb


def to_rgb(scaler: VideoReformatter, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
    """Return RGB bytes [height, width, 3]. HDR is tone-mapped, and SDR keeps its own curve."""
    if is_hdr(frame):
        return tone_map(to_signals(scaler, frame, width, height, np.uint16), frame)
    return to_signals(scaler, frame, width, height, np.uint8)


def to_signals(
    scaler: VideoReformatter, frame: av.VideoFrame, width: int, height: int, depth: type
) -> np.ndarray:
    """Return RGB [height, width, 3] in 8 or 16 bits, with the stream's own primaries and curve."""
    options: dict = {"width": width, "height": height, "interpolation": "AREA", "threads": 1}
    if has_rare_matrix(frame):
        options["src_colorspace"] = Colorspace.BT2020  # All but those below are near to it.
    if not has_rare_matrix(frame) or frame.colorspace not in (ICTCP, *YCGCO_GAINS):
        layout = "rgb24" if depth is np.uint8 else "rgb48le"
        return scaler.reformat(frame, format=layout, **options).to_ndarray()

    options |= {"dst_colorspace": Colorspace.BT2020, "dst_color_range": ColorRange.JPEG}
    planes = scaler.reformat(frame, format="yuv444p16le", **options).to_ndarray()
    values = planes / 65535 - (0, 0.5, 0.5)
    if frame.colorspace == ICTCP:
        rgb = _from_ictcp(values, is_hlg=frame.color_trc == ColorTrc.ARIB_STD_B67)
    else:
        rgb = (values * YCGCO_GAINS[frame.colorspace]) @ np.linalg.inv(RGB_TO_YCGCO).T
    return (np.iinfo(depth).max * rgb.clip(0, 1)).round().astype(depth)


def to_planes(scaler: VideoReformatter, frame: av.VideoFrame, layout: str) -> av.VideoFrame:
    """Change the layout of a frame's planes, and leave their meaning."""
    if not has_rare_matrix(frame):
        return scaler.reformat(frame, format=layout, threads=1)
    same = Colorspace.BT2020
    planes = scaler.reformat(
        frame, format=layout, src_colorspace=same, dst_colorspace=same, threads=1
    )
    planes.colorspace = frame.colorspace
    return planes


def _from_ictcp(values: np.ndarray, is_hlg: bool) -> np.ndarray:
    matrix, light = (HLG_LMS_TO_ICTCP, HLG_LIGHT) if is_hlg else (PQ_LMS_TO_ICTCP, PQ_LIGHT)
    lms = np.interp(values @ np.linalg.inv(matrix).T, SIGNALS, light)
    return np.interp(lms @ np.linalg.inv(RGB_TO_LMS).T, light, SIGNALS)
