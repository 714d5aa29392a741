import re

import av
import numpy as np
import pytest
import soundfile
from upath import UPath

from erf_tfd import MediaError
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source
from tests.files import MP3, decode, write_media


def noise(seconds):
    return np.random.default_rng(round(seconds * 25)).integers(255, size=(48, 64, 3), dtype="u1")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"<html>Not found</html>" * 50, "not a media file")]
)
def test_a_file_that_is_not_media_names_its_cause(tmp_path, content, cause):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(MediaError, match=cause):
        decode(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("index-last.mp4", {}),
        ("index-first.mp4", {"options": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("live.mkv", {"options": {"live": "1"}}),
        ("a.avi", {"video_codec": "mpeg4", **MP3}),
    ],
)
def test_a_truncated_video_is_an_error(tmp_path, name, form):
    path = write_media(tmp_path / name, draw=noise, **form)
    assert len(decode(path)[0]) >= 50
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MediaError, match="truncated"):
        decode(path)


@pytest.mark.parametrize("name", ["a.flac", "a.wav", "a.aiff"])
@pytest.mark.parametrize("as_sidecar", [False, True])
def test_truncated_sound_is_an_error(tmp_path, name, as_sidecar):
    path = tmp_path / name
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, 48_000), 16_000)
    path.write_bytes(path.read_bytes()[:40_000])
    video = write_media(tmp_path / "a.mp4", sound_spans=())
    with pytest.raises(MediaError, match=r"truncated|unreadable"):
        decode(video, sidecar=path) if as_sidecar else decode(path)


def test_a_damaged_stretch_is_not_evidence(tmp_path):
    def short_groups(stream):
        stream.cctx.options = {"g": "10", "bf": "0", "sc_threshold": "0"}

    path = write_media(tmp_path / "a.mp4", draw=noise, prepare_video=short_groups)
    with av.open(str(path)) as container:
        entry = container.streams.video[0].index_entries[23]
        start, size = entry.pos, entry.size
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * size + content[start + size :])
    assert np.flatnonzero(~decode(path)[0].present).tolist() == list(range(23, 30))


def test_sound_that_cannot_be_resampled_is_an_error(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros((1600, 65)), 8000)
    with pytest.raises(MediaError, match="cannot be decoded"):
        decode(tmp_path / "a.wav")


def test_overflowing_samples_are_not_evidence(tmp_path):
    samples = np.zeros(16_000)
    samples[700] = 3e38
    soundfile.write(tmp_path / "a.wav", samples, 16_000, subtype="FLOAT")
    assert np.flatnonzero(~decode(tmp_path / "a.wav")[1].present).tolist() == [1]


def test_a_playlist_does_not_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_media(tmp_path / "other.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with av.open("list.mp4") as followed:
        assert followed.streams.video
    with pytest.raises(MediaError):
        decode(tmp_path / "list.mp4")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cut-off.webm", "truncated"),
        ("fourteen-hours.webm", "limit of 12 hours"),
        ("too-large.avi", "9000x9000 picture is over the limit"),
        ("grows-too-large.ts", "9000x9000 picture is over the limit"),
    ],
)
def test_a_header_that_hides_the_fault_does_not_get_a_file_through(data, name, cause):
    n_frames = 0
    with pytest.raises(MediaError, match=cause):
        for block in Picture(Source(UPath(data / "cases" / name), face="whole"), 32):
            n_frames += len(block)
    assert n_frames <= (80 if name == "grows-too-large.ts" else 0)


def test_a_browsers_recording_is_truncated_wherever_a_block_is_cut(tmp_path):
    """Neither its segment nor its clusters state a size."""
    path = write_media(tmp_path / "a.mkv", draw=noise, options={"live": "1"})
    whole = decode(path)[0]
    content = bytearray(path.read_bytes())
    for cluster in re.finditer(b"\x1f\x43\xb6\x75", bytes(content)):
        n_bytes = 9 - content[cluster.end()].bit_length()
        content[cluster.end() : cluster.end() + n_bytes] = (2 ** (7 * n_bytes + 1) - 1).to_bytes(
            n_bytes
        )
    path.write_bytes(content)
    np.testing.assert_array_equal(decode(path)[0].values, whole.values)
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux(video=0)][40]
    for n_kept in (start - 2, start - 1, start, start + 20, len(content) - 1):
        path.write_bytes(content[:n_kept])
        with pytest.raises(MediaError, match="truncated"):
            decode(path)


def test_a_recording_that_states_no_length_is_measured_before_it_is_decoded(tmp_path):
    times = [1800 * step for step in range(27)]
    path = write_media(tmp_path / "a.mkv", frame_times=times, sound_spans=(), options={"live": "1"})
    with pytest.raises(MediaError, match="limit of 12 hours"):
        next(iter(Picture(Source(UPath(path)), 32)))


def test_a_picture_that_grows_past_the_limit_is_an_error(tmp_path, monkeypatch):
    small = write_media(tmp_path / "a.h264", sound_spans=())
    large = write_media(tmp_path / "b.h264", sound_spans=(), draw=lambda s: noise(s).repeat(2, 0))
    small.write_bytes(small.read_bytes() + large.read_bytes())
    assert len(decode(small)[0]) == 100
    monkeypatch.setattr("erf_tfd.core.limits.MOST_PIXELS", 64 * 48)
    with pytest.raises(MediaError, match="64x96 picture is over the limit"):
        decode(small)
