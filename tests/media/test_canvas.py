from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from erf_tfd.media.canvas import Canvas

ACROSS, DOWN, SIZE = (0.13, 0.71), (0.2, 1.0), 50
TURNS = [(a, 0, 0, d) for a in (1, -1) for d in (1, -1)] + [(0, 1, -1, 0), (0, -1, 1, 0)]


def frame_of(layout="yuv420p", **colours):
    """Smooth, colourful and of odd sides."""
    patches = np.random.default_rng(0).integers(30, 225, (4, 5, 3), np.uint8)
    pixels = np.asarray(Image.fromarray(patches).resize((643, 481), Image.Resampling.BILINEAR))
    return av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format=layout, **colours)


def assert_part_is_cut_from_the_whole(canvas, frame):
    whole = Image.fromarray(canvas.draw(frame, *map(int, canvas.size(frame))))
    box = np.transpose([ACROSS, DOWN]) * whole.size
    expected = whole.resize((SIZE, SIZE), Image.Resampling.HAMMING, tuple(box.flat))
    errors = canvas.draw_part(frame, ACROSS, DOWN, SIZE) - np.asarray(expected, float)
    assert abs(errors).mean() < 2.5


@pytest.mark.parametrize(
    "layout", ["yuv420p", "yuvj422p", "yuv444p", "yuv420p10le", "nv12", "gray", "bgr24", "rgba"]
)
def test_a_part_is_right_in_any_layout(layout):
    frame = frame_of(layout)
    assert_part_is_cut_from_the_whole(Canvas(frame, 1), frame)


@pytest.mark.parametrize("layout", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("levels", [ColorRange.MPEG, ColorRange.JPEG])
def test_a_part_keeps_the_streams_colours(layout, levels):
    frame = frame_of(layout, dst_colorspace=Colorspace.ITU709, dst_color_range=levels)
    assert_part_is_cut_from_the_whole(Canvas(frame, 1), frame)


@pytest.mark.parametrize(("a", "b", "c", "d"), TURNS)
def test_a_part_is_placed_in_the_picture_as_shown(a, b, c, d):
    matrix = np.array([a, b, 0, c, d, 0, 0, 0, 1], np.int32).tobytes()
    canvas = Canvas(SimpleNamespace(side_data={"DISPLAYMATRIX": matrix}), pixel_aspect=2)
    assert_part_is_cut_from_the_whole(canvas, frame_of())


def test_a_part_moves_by_less_than_a_pixel():
    ramp = np.tile(np.arange(0, 240, 4, np.uint8)[:, None], (60, 1, 3))
    canvas = Canvas(frame := av.VideoFrame.from_ndarray(ramp, "rgb24"), 1)
    spans = [((10 + shift) / 60, (50 + shift) / 60) for shift in (0, 0.5)]
    first, second = (canvas.draw_part(frame, span, DOWN, 20).mean() for span in spans)
    assert second - first == pytest.approx(2, abs=0.3)


def test_a_part_of_a_frame_stored_bottom_up():
    graph = av.filter.Graph()
    source = graph.add_buffer(width=643, height=481, format="yuv420p", time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("vflip"), graph.add("buffersink")).configure()
    graph.push(frame_of())
    frame = graph.pull()
    assert frame.planes[0].line_size < 0
    assert_part_is_cut_from_the_whole(Canvas(frame, 1), frame)
