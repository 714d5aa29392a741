import av
import numpy as np
import pytest
from skimage.data import astronaut

from erf_tfd.media.canvas import Canvas
from tests.files import decode

PQ, HLG = 16, 18
# From ITU-R BT.2087 and BT.2100.
TO_BT_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
LUMA = np.array([0.2627, 0.678, 0.0593])


def as_hdr(nits, curve):
    """A 10-bit frame that shows this light, which has BT.709's primaries."""
    nits = nits @ TO_BT_2020.T + 1e-9
    if curve == PQ:
        power = (nits / 10_000) ** 0.1593017578125
        rgb = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = nits / 1000 * (nits @ LUMA / 1000)[..., None] ** (-0.2 / 1.2)
        upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        rgb = np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    luma = rgb @ LUMA
    blue, red = (rgb[..., 2] - luma) / 1.8814, (rgb[..., 0] - luma) / 1.4746
    frame = av.VideoFrame(*luma.shape[::-1], "yuv444p10le")
    codes = 64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red
    for plane, values in zip(frame.planes, codes, strict=True):
        plane.update(values.round().astype("<u2").tobytes())
    frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range = 9, 9, curve, 1
    return frame


@pytest.mark.parametrize("curve", [PQ, HLG])
def test_hdr_is_drawn_as_its_sdr_form(curve):
    pixels = (astronaut()[:256, 100:356] * 0.9).astype(np.uint8)
    frames = av.VideoFrame.from_ndarray(pixels), as_hdr(203 * (pixels / 255) ** 2.4, curve)
    sdr, hdr = (
        [Canvas(f, 1).draw(f, 256, 256), Canvas(f, 1).draw_part(f, (0.2, 0.9), (0.1, 0.8), 48)]
        for f in frames
    )
    for expected, found in zip(sdr, hdr, strict=True):
        assert abs(found.astype(int) - expected).mean() < 3


@pytest.mark.parametrize("curve", [PQ, HLG])
def test_highlights_keep_their_order(curve):
    frame = as_hdr(np.ones((16, 256, 3)) * np.geomspace(100, 1000, 256)[:, None], curve)
    greys = Canvas(frame, 1).draw(frame, 256, 16)[0, ::51, 1].astype(int)
    assert np.diff(greys).min() > 0


def test_an_hdr_file_decodes_as_its_sdr_form(data):
    sdr, hdr = (decode(data / f"cases/hdr-{x}.mp4", size=56)[0].values for x in ("control", "pq"))
    assert abs(sdr.astype(int) - hdr).mean() < 4
