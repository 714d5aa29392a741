import av
import numpy as np
import pytest
import soundfile

from erf_tfd import MediaError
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
