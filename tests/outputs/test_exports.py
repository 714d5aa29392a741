from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.datasets.listing import list_videos
from erf_tfd.outputs.exports import require_own_exports, write_exports
from erf_tfd.outputs.own_files import own_files
from tests.outcomes import make_outcome

SPANS = [("audio", 0.5, 2.5), ("visual", 1.0, 1.4), ("audio", 2.75, 3.0)]


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def noise(tmp_path):
    samples = np.random.default_rng(0).integers(-9999, 9999, 48_000, np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 16_000)
    return samples


def test_ffmpeg_reads_the_subtitles(tmp_path):
    spans = [("audio", 0.5, 59.9996), ("visual", 3725.25, 3726)]
    write_exports(UPath(tmp_path), [make_outcome("/in/a.mp4", 0.9, spans, 3726)], ["vtt"])
    with av.open(str(tmp_path / "flagged/a.mp4.flagged.vtt")) as file:
        cues = [(p.pts, p.pts + p.duration, bytes(p).split()[1]) for p in file.demux() if p.size]
    assert cues == [(500, 60_000, b"sound"), (3_725_250, 3_726_000, b"picture")]


def test_each_wav_file_has_exactly_its_segments_samples(tmp_path, noise):
    write_exports(UPath(tmp_path), [make_outcome(tmp_path / "a.wav", 0.9, SPANS, 3)], ["wav"])
    first, second = listing(tmp_path / "flagged")
    assert (first, second) == ("a.wav.flagged-0.500-2.500s.wav", "a.wav.flagged-2.750-3.000s.wav")
    for name, expected in [(first, noise[8000:40_000]), (second, noise[44_000:])]:
        found, _ = soundfile.read(tmp_path / "flagged" / name, dtype="int16")
        np.testing.assert_allclose(found, expected, atol=1)
    kept = list_videos([tmp_path], is_output=own_files(UPath(tmp_path), None)).videos
    assert [video.name for video in kept] == ["a.wav"]


def test_any_name_gets_a_file_of_its_own_within_the_folder(tmp_path):
    names = [
        "../../a.mp4",
        "/a.mp4",
        "s3://b/a.mp4",
        "a\n.mp4",
        "a?.mp4",
        "视" * 85,
        "x/视频 1.mp4",
    ]
    outcomes = [make_outcome("/in/a.mp4", 0.9, SPANS, name=name) for name in names]
    write_exports(UPath(tmp_path / "deep/out"), outcomes, ["vtt"])
    written = listing(tmp_path)
    assert len(written) == len(names) and "deep/out/flagged/x/视频 1.mp4.flagged.vtt" in written
    assert all(name.startswith("deep/out/flagged/") and name.isprintable() for name in written)


def test_a_later_run_keeps_what_holds_and_removes_what_does_not(tmp_path, noise):
    out, folder = UPath(tmp_path), tmp_path / "flagged"
    same, cleared = (make_outcome(tmp_path / "a.wav", 0.9, SPANS[:1], name=n) for n in "ab")
    write_exports(out, [same, cleared], ["vtt", "wav"])
    (folder / "my own.wav").touch()
    (tmp_path / "a.wav").unlink()
    outcomes = [replace(same, is_new=False), make_outcome(tmp_path / "a.wav", 0.1, name="b")]
    assert write_exports(out, outcomes, ["wav"]) == ["flagged/"]
    assert listing(folder) == ["a.flagged-0.500-2.500s.wav", "a.flagged.vtt", "my own.wav"]


@pytest.mark.parametrize("name", ["a.wav.flagged.vtt", "a.wav.flagged-0.500-2.500s.wav"])
def test_a_users_file_with_an_exports_name_is_refused(tmp_path, noise, name):
    write_exports(out := UPath(tmp_path), [make_outcome(out / "a.wav", 0.9, SPANS)], ["vtt", "wav"])
    require_own_exports(out)
    (out / "flagged" / name).write_text("WEBVTT\n\n00:01.000 --> 00:02.000\nMy own words\n")
    with pytest.raises(UsageError, match=f"{name} would be replaced"):
        require_own_exports(out)


def test_a_video_that_takes_over_a_name_gets_its_own_subtitles(tmp_path):
    write_exports(UPath(tmp_path), [make_outcome("/a.mp4", 0.9, SPANS[:1], name="a")], ["vtt"])
    other = replace(make_outcome("/sub/a.mp4", 0.9, SPANS[1:], name="a"), is_new=False)
    write_exports(UPath(tmp_path), [other], ["vtt"])
    assert "00:00:00.500" not in (tmp_path / "flagged/a.flagged.vtt").read_text()
