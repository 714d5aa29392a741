"""Files with no container, no suffix, or an unusual colour matrix."""

import av
import numpy as np
import pytest
from av.video.reformatter import VideoReformatter
from upath import UPath

from erf_tfd.media.canvas import Canvas
from erf_tfd.media.colours import to_signals
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source
from tests.files import EVENT, decode, find_beep, find_flash, write_media

COLOURS = np.array([[200, 60, 40], [90, 170, 120], [70, 100, 190], [128, 128, 128]]) / 255


@pytest.mark.parametrize("name", ["7f3a9c", "upload.bin", "photo.jpg"])
def test_a_video_is_known_by_its_content(tmp_path, name):
    picture, sound = decode(write_media(tmp_path / "a.mp4").rename(tmp_path / name))
    assert find_flash(picture) == EVENT
    assert find_beep(sound) == pytest.approx(EVENT, abs=0.01)


@pytest.mark.parametrize("suffix_is_kept", [True, False])
@pytest.mark.parametrize(
    ("codec", "layout"), [("h264", "yuv420p"), ("hevc", "yuv420p"), ("gif", "rgb8")]
)
def test_a_raw_stream_or_a_gif_keeps_its_time(tmp_path, codec, layout, suffix_is_kept):
    def prepare(stream):
        stream.cctx.pix_fmt = layout

    path = write_media(
        tmp_path / f"a.{codec}", video_codec=codec, sound_spans=(), prepare_video=prepare
    )
    picture, sound = decode(path if suffix_is_kept else path.rename(tmp_path / "a"))
    assert (find_flash(picture), len(picture), len(sound)) == (EVENT, 50, 0)
    assert picture.present.all()


@pytest.mark.parametrize(("codec", "layout"), [("h264", "yuv420p"), ("gif", "rgb8")])
def test_a_raw_stream_or_a_gif_is_scored_under_any_name(detector, tmp_path, codec, layout):
    def prepare(stream):
        stream.cctx.pix_fmt = layout

    path = write_media(
        tmp_path / f"a.{codec}", video_codec=codec, sound_spans=(), prepare_video=prepare
    )
    named = detector.score(path, face="whole")
    unnamed = detector.score(path.rename(tmp_path / "upload.bin"), face="whole")
    assert named.fake_probability is not None and named.duration_seconds == pytest.approx(2)
    assert unnamed.fake_probability == named.fake_probability


def ycgco(rgb):
    r, g, b = rgb
    return g / 2 + (r + b) / 4, g / 2 - (r + b) / 4, (r - b) / 2


def ycgco_re(rgb):
    """The lifting steps of the reversible form, from 8 bits into 10."""
    r, g, b = (round(255 * value) for value in rgb)
    middle = b + ((r - b) >> 1)
    return np.array([middle + ((g - middle) >> 1), g - middle, r - b]) / 1023


def cones(light):
    return np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) @ light / 4096


def ictcp_pq(rgb):
    m1, m2, c1, c2, c3 = 0.1593017578125, 78.84375, 0.8359375, 18.8515625, 18.6875
    power = cones(((rgb ** (1 / m2) - c1) / (c2 - c3 * rgb ** (1 / m2))) ** (1 / m1)) ** m1
    lms = ((c1 + c2 * power) / (1 + c3 * power)) ** m2
    return np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) @ lms / 4096


def ictcp_hlg(rgb):
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    light = cones([x * x / 3 if x <= 0.5 else (np.exp((x - c) / a) + b) / 12 for x in rgb])
    lms = [(3 * x) ** 0.5 if x <= 1 / 12 else a * np.log(12 * x - b) + c for x in light]
    return np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) @ lms / 4096


def flat_frame(values, is_full_range):
    frame = av.VideoFrame(64, 48, "yuv420p10le")
    gains, zeros = (
        ((1023,) * 3, (0, 512, 512)) if is_full_range else ((876, 896, 896), (64, 512, 512))
    )
    for plane, code in zip(frame.planes, np.multiply(values, gains) + zeros, strict=True):
        plane.update(np.full(plane.buffer_size // 2, round(code), "<u2").tobytes())
    frame.color_range = 2 if is_full_range else 1
    return frame


@pytest.mark.parametrize(
    ("matrix", "curve", "encode", "is_full_range"),
    [
        (8, 1, ycgco, False),
        (8, 1, ycgco, True),
        (16, 1, ycgco_re, True),
        (14, 16, ictcp_pq, False),
        (14, 18, ictcp_hlg, True),
    ],
)
def test_ycgco_and_ictcp_give_their_true_colours(matrix, curve, encode, is_full_range):
    for rgb in COLOURS:
        frame = flat_frame(encode(rgb), is_full_range)
        frame.colorspace, frame.color_trc = matrix, curve
        assert abs(to_signals(VideoReformatter(), frame, 32, 32, np.uint8) - 255 * rgb).max() < 5
        canvas = Canvas(frame, 1)
        whole, part = canvas.draw(frame, 32, 32), canvas.draw_part(frame, (0.1, 0.9), (0, 1), 32)
        assert abs(part - whole.astype(int)).max() < 8


@pytest.mark.parametrize("matrix", [1, *range(4, 18)])
@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p10le"])
def test_a_video_decodes_whatever_matrix_it_is_tagged_with(tmp_path, matrix, layout):
    def prepare(stream):
        stream.cctx.pix_fmt = layout

    path = write_media(tmp_path / "a.h264", sound_spans=(), prepare_video=prepare)
    with av.open(str(path)) as plain:
        tag = av.BitStreamFilterContext(
            f"h264_metadata=matrix_coefficients={matrix}", plain.streams.video[0]
        )
        content = b"".join(
            bytes(p) for packet in plain.demux() if packet.size for p in tag.filter(packet)
        )
    path.write_bytes(content)
    with av.open(str(path)) as container:
        assert next(container.decode(video=0)).colorspace == matrix
    assert find_flash(decode(path)[0]) == EVENT
    assert len(decode(path, face="track")[0]) == 50


@pytest.mark.parametrize(
    ("n_streams", "is_decodable", "notes"),
    [
        (1, True, []),
        (2, True, ["video stream 2 of 2 was not examined"]),
        (1, False, ["video stream 1 of 1 was not examined: it has no decoder"]),
    ],
)
def test_a_video_stream_that_is_not_examined_is_noted(tmp_path, n_streams, is_decodable, notes):
    with av.open(write_media(tmp_path / "a.mkv")) as one, av.open(tmp_path / "b.mkv", "w") as out:
        pictures = [out.add_stream_from_template(one.streams.video[0]) for _ in range(n_streams)]
        sound = out.add_stream_from_template(one.streams.audio[0])
        for packet in (packet for packet in one.demux() if packet.size):
            for stream in pictures if packet.stream.type == "video" else [sound]:
                packet.stream = stream
                out.mux(packet)
    if not is_decodable:
        content = (tmp_path / "b.mkv").read_bytes()
        (tmp_path / "b.mkv").write_bytes(content.replace(b"V_MPEG4/ISO/AVC", b"V_UNKNOWN/CODEC"))
    picture = Picture(Source(UPath(tmp_path / "b.mkv"), face="track"), 16)
    assert (len([*picture]), picture.notes) == (50 * is_decodable, notes)
