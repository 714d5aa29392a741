"""Whatever form a file takes, its picture and sound land at the same times."""

from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from upath import UPath

from erf_tfd.media.blocks import Block, windows
from erf_tfd.media.picture import Picture
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from tests.files import EVENT, MP3, beep, decode, find_beep, find_flash, flash, write_media

ONE_FRAME = 0.0401

FORMS = {
    "plain.mp4": {},
    "10fps.mp4": {"frame_times": tuple(np.arange(20) / 10)},
    "60fps.mkv": {"frame_times": tuple(np.arange(120) / 60)},
    "variable.mp4": {"frame_times": (0, 0.1, 0.13, 0.9, 1.0, 1.01, 1.3, 1.4, 1.9, 1.96)},
    "late-picture.mp4": {"frame_times": tuple(np.arange(15, 50) / 25)},
    "late-sound.mp4": {"sound_spans": ((0.5, 2.0),)},
    "8khz-mono.mp4": {"rate_hz": 8000, "layout": "mono"},
    "96khz-7.1.mov": {"rate_hz": 96_000, "layout": "7.1", "sound_codec": "pcm_s24le"},
    "planar-7.1.mp4": {"rate_hz": 48_000, "layout": "7.1"},
    "broadcast.ts": {},
    "sound-gap.mkv": {"sound_spans": ((0, 0.3), (0.8, 2.0)), "sound_codec": "pcm_f32le"},
}


@pytest.mark.parametrize("name", FORMS)
def test_both_streams_are_on_the_players_timeline(tmp_path, name):
    picture, sound = decode(write_media(tmp_path / name, **FORMS[name]))
    assert find_flash(picture) == pytest.approx(EVENT, abs=ONE_FRAME)
    assert find_beep(sound) == pytest.approx(EVENT, abs=ONE_FRAME)


def test_the_time_before_a_late_stream_is_not_evidence(tmp_path):
    picture, _ = decode(write_media(tmp_path / "a.mp4", **FORMS["late-picture.mp4"]))
    assert picture.present.tolist() == [False] * 15 + [True] * 35


def test_a_gap_in_the_sound_is_not_evidence(tmp_path):
    _, sound = decode(write_media(tmp_path / "a.mkv", **FORMS["sound-gap.mkv"]))
    assert np.flatnonzero(~sound.present).tolist() == list(range(7, 20))


def test_joined_broadcast_files_are_read_to_the_end(tmp_path):
    part = write_media(tmp_path / "part.ts").read_bytes()
    (tmp_path / "joined.ts").write_bytes(part + part)
    picture, sound = decode(tmp_path / "joined.ts")
    assert find_flash(picture)[1] == pytest.approx(2 + EVENT[1], abs=0.2)  # With codec delays.
    assert find_beep(sound)[1] == pytest.approx(find_flash(picture)[1], abs=ONE_FRAME)


def test_restarts_move_both_streams_together(tmp_path):
    part = write_media(tmp_path / "part.ts", sound_spans=((0, 1.6),)).read_bytes()
    (tmp_path / "joined.ts").write_bytes(6 * part)
    picture, sound = decode(tmp_path / "joined.ts")
    assert find_flash(picture)[1] > 11
    assert find_beep(sound)[1] == pytest.approx(find_flash(picture)[1], abs=ONE_FRAME)


def test_a_broadcast_stream_that_comes_and_goes_does_not_stop_the_others(tmp_path):
    form = {"frame_times": tuple(np.arange(200) / 25), "sound_spans": ()}
    silent = write_media(tmp_path / "silent.ts", options={"muxrate": "8M"}, **form).read_bytes()
    (tmp_path / "a.ts").write_bytes(silent + write_media(tmp_path / "b.ts").read_bytes() + silent)
    with av.open(tmp_path / "a.ts") as container:
        assert not container.streams.audio  # It lies too deep to be seen at the start.
    assert len(decode(tmp_path / "a.ts")[0]) == pytest.approx(450, abs=5)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_tags_need_not_be_utf_8(tmp_path, name):
    def tag(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "CAFE"

    path = write_media(tmp_path / name, prepare_video=tag)
    assert b"CAFE" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"CAFE", "CAFÉ".encode("latin-1")))
    assert find_flash(decode(path)[0]) == pytest.approx(EVENT, abs=ONE_FRAME)


def test_a_long_gap_in_one_broadcast_stream_is_no_restart(tmp_path):
    form = {"frame_times": tuple(np.arange(75) / 5), "sound_spans": ((0, 2), (14, 15))}
    _, sound = decode(write_media(tmp_path / "a.ts", **form))
    assert len(sound) == pytest.approx(375, abs=2)


def test_b_frames_in_avi_keep_their_order(tmp_path):
    def brighten(seconds):
        return np.full((48, 64, 3), 30 + round(100 * seconds), np.uint8)

    def in_frames(stream):
        stream.cctx.time_base = Fraction(1, 25)

    form = {"draw": brighten, "prepare_video": in_frames, "sound_spans": ()}
    picture, _ = decode(write_media(tmp_path / "a.avi", **form))
    levels = picture.values[picture.present].mean(axis=(1, 2, 3))
    assert len(levels) == 50 and np.diff(levels).min() > 0


def test_channels_in_opposite_phase_do_not_cancel(tmp_path):
    soundfile.write(tmp_path / "a.wav", beep(16_000)[:, None] * [1, -1], 16_000)
    assert find_beep(decode(tmp_path / "a.wav")[1]) == pytest.approx(EVENT, abs=0.001)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_picture_is_shown_upright(tmp_path, turns, mirrored):
    def stored(seconds):
        return np.rot90(flash(seconds)[:, :: -1 if mirrored else 1], -turns)

    path = write_media(
        tmp_path / "a.mp4",
        draw=stored,
        prepare_video=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
    )
    assert find_flash(decode(path)[0]) == pytest.approx(EVENT)


def test_cover_art_is_not_a_picture(tmp_path):
    def as_cover(stream):
        stream.cctx.pix_fmt, stream.disposition = "rgb24", av.stream.Disposition.attached_pic.value

    path = write_media(
        tmp_path / "song.mp3",
        frame_times=(0,),
        video_codec="png",
        prepare_video=as_cover,
        **MP3,
    )
    with av.open(str(path)) as container:
        assert len(container.streams.video) == 1
    picture, sound = decode(path)
    assert len(picture) == 0
    assert find_beep(sound) == pytest.approx(EVENT, abs=ONE_FRAME)


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_side_car_sound_is_on_the_same_clock(tmp_path, suffix):
    video = write_media(tmp_path / "a.mp4", sound_spans=())
    soundfile.write(video.with_suffix(suffix), np.tile(beep(22_050)[:, None], 3), 22_050)
    _, sound = decode(video, sidecar=video.with_suffix(suffix))
    assert find_beep(sound) == pytest.approx(EVENT, abs=0.001)
    assert len(sound) == 50


def test_real_timing_files(data):
    paths = sorted((data / "timing").iterdir())
    assert len(paths) == 13
    for path in paths:
        expected = (2.0, 2.4) if path.stem == "trim1s" else (3.0, 3.4)
        picture, sound = decode(path)
        assert find_flash(picture) == pytest.approx(expected, abs=ONE_FRAME), path.name
        assert find_beep(sound) == pytest.approx(expected, abs=ONE_FRAME), path.name


def test_real_containers_have_their_listed_streams_and_lengths(data, containers):
    assert len(containers) == 23
    for name, row in containers.iterrows():
        source = Source(UPath(data / "containers" / name), face="whole")
        streams = Picture(source, 32), Sound(source)
        found = [sum(map(len, stream)) > 0 for stream in streams]
        assert found == [row.has_video, row.has_audio], name
        length = max(stream.end_seconds for stream in streams)
        assert length == pytest.approx(row.seconds, abs=ONE_FRAME), name


@given(st.lists(st.integers(1, 30), max_size=8), st.integers(1, 20), st.integers(0, 25))
def test_windows_own_every_frame_once_and_give_it_context(sizes, n_core, n_context):
    frames = np.arange(sum(sizes))
    parts = np.split(frames, np.cumsum(sizes)[:-1]) if sizes else []
    owned = []
    for window, core in windows([Block(p, p >= 0) for p in parts], n_core, n_context):
        own = window.values[core]
        owned += own.tolist()
        assert window.values[0] == max(0, own[0] - n_context)
        assert window.values[-1] == min(frames[-1], own[-1] + n_context)
    assert owned == frames.tolist()
