"""What is decoded depends on the content, and not on its container or on repeated frames."""

from fractions import Fraction

import av
import numpy as np
import pytest
from upath import UPath

from erf_tfd.media.revisions import with_revisions
from erf_tfd.media.source import Source
from tests.files import decode, write_media


def write(path, rate, n_repeats=1, **options):
    """Each frame has its own brightness."""

    def prepare(stream):
        stream.cctx.time_base, stream.cctx.framerate = 1 / (rate * n_repeats), rate * n_repeats
        stream.cctx.options = {"qp": "0"}

    def draw(seconds):
        return np.full((48, 64, 3), 4 * int(seconds * rate), np.uint8)

    times = [n / (rate * n_repeats) for n in range(48 * n_repeats)]
    return write_media(path, frame_times=times, draw=draw, prepare_video=prepare, **options)


def rewrap(path, suffix):
    with av.open(str(path)) as old, av.open(str(path.with_suffix(suffix)), "w") as new:
        streams = [new.add_stream_from_template(stream) for stream in old.streams]
        for packet in (packet for packet in old.demux() if packet.size):
            packet.stream = streams[packet.stream_index]
            new.mux(packet)
    return path.with_suffix(suffix)


@pytest.mark.parametrize("suffix", [".ts", ".mkv"])
@pytest.mark.parametrize(("rate", "rate_hz"), [(24, 44_100), (25, 16_000), ("30000/1001", 48_000)])
def test_a_rewrapped_clip_decodes_the_same(tmp_path, suffix, rate, rate_hz):
    path = write(tmp_path / "a.mp4", Fraction(rate), rate_hz=rate_hz)
    (picture, sound), (other_picture, other_sound) = decode(path), decode(rewrap(path, suffix))
    np.testing.assert_array_equal(other_picture.values, picture.values)
    np.testing.assert_allclose(other_sound.values[:49], sound.values[:49], atol=1e-4)


@pytest.mark.parametrize("rate", [24, 25, "30000/1001"])
def test_a_doubled_frame_rate_decodes_the_same(tmp_path, rate):
    once, twice = (decode(write(tmp_path / "a.mp4", Fraction(rate), n))[0] for n in (1, 2))
    np.testing.assert_array_equal(twice.values, once.values)


@pytest.mark.parametrize(
    ("rate", "spans", "suffix", "revised"),
    [
        (25, [(0, 2)], ".ts", ("audio", "visual")),
        (24, [], ".mkv", ("visual",)),
        (25, [], ".mkv", ()),
    ],
)
def test_a_stream_is_revised_only_if_that_moves_it(tmp_path, rate, spans, suffix, revised):
    path = rewrap(write(tmp_path / "a.mp4", Fraction(rate), sound_spans=spans), suffix)
    source = Source(UPath(path), face="whole")
    assert with_revisions(source, source).revised == revised
