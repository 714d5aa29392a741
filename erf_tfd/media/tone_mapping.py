"""Bring HDR pictures, in PQ or HLG, to the SDR that the model was trained on."""

import av
import numpy as np
from av.video.reformatter import ColorTrc

# From ITU-R BT.2100: the light of each signal, in shares of the curve's own peak.
SIGNALS = np.linspace(0, 1, 2**16)
_ROOTS = SIGNALS ** (32 / 2523)
PQ_LIGHT = ((_ROOTS - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * _ROOTS)) ** (8192 / 1305)
HLG_LIGHT = np.where(
    SIGNALS <= 0.5, SIGNALS**2 / 3, (np.exp((SIGNALS - 0.55991073) / 0.17883277) + 0.28466892) / 12
)
PQ_PEAK_NITS, HLG_PEAK_NITS, HLG_GAMMA = 10_000, 1000, 1.2
LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)

WHITE_NITS = 203
"""Where ITU-R BT.2408 puts SDR's white."""
SDR_GAMMA = 2.4
KNEE = 0.9
"""SDR signals up to this are exact. Highlights are rolled off into the rest."""
FROM_BT_2020 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
FROM_P3 = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
TO_BT_709 = {1: np.eye(3).tolist(), 12: FROM_P3}
"""By the primaries' numbers in ITU-T H.273. Any others are taken for BT.2020's."""

_PQ = (PQ_LIGHT * PQ_PEAK_NITS / WHITE_NITS).astype(np.float32)
_HLG = HLG_LIGHT.astype(np.float32)


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def tone_map(rgb: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Map 16-bit RGB, with a frame's curve and primaries, to BT.709 bytes.

    The curve is the same for every frame: one that followed the content would add changes.
    """
    if frame.color_trc == ColorTrc.SMPTE2084:
        light = _PQ[rgb]
    else:
        light = _HLG[rgb]
        light *= (light @ LUMINANCE)[..., None] ** (HLG_GAMMA - 1) * (HLG_PEAK_NITS / WHITE_NITS)
    matrix = np.array(TO_BT_709.get(frame.color_primaries, FROM_BT_2020), np.float32)
    signals = (light @ matrix.T).clip(0) ** (1 / SDR_GAMMA)
    excess = (signals - KNEE).clip(0)
    signals += excess / (1 + excess / (1 - KNEE)) - excess
    return (255 * signals).round().astype(np.uint8)
