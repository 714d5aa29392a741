"""Timelines, thumbnails and preview clips."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from upath import UPath

from erf_tfd.media.blocks import join
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from erf_tfd.outputs.history import History
from erf_tfd.outputs.journal import Journal
from erf_tfd.report import previews, thumbnails
from erf_tfd.report.preview_clips import preview_clips
from erf_tfd.report.previews import add_previews
from erf_tfd.report.stills import stills
from erf_tfd.report.thumbnails import add_thumbnails
from erf_tfd.report.timeline import downsample_scores
from erf_tfd.result import FrameScores, Segment
from tests.files import EVENT, beep, decode, find_beep, find_flash, write_media, write_tracks
from tests.outcomes import make_outcome


def brightness(jpeg):
    return Image.open(io.BytesIO(jpeg)).convert("L").getpixel((8, 8))


def test_one_forged_frame_shows_in_an_hour():
    scores = np.zeros(90_000)
    scores[45_000], scores[:1500] = 1, np.nan
    audio, visual = downsample_scores(FrameScores(scores, scores * np.nan, scores))
    assert (audio, visual) == (" " * 10 + "0" * 290 + "X" + "0" * 299, " " * 600)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi"])
def test_a_still_is_of_its_moment_with_or_without_seeking(tmp_path, suffix):
    path = write_media(
        tmp_path / f"a.{suffix}",
        frame_times=tuple(np.arange(1000) / 25),
        draw=lambda seconds: np.full((16, 16, 3), 40 * (int(2 * seconds + 1e-6) % 7), np.uint8),
        video_codec="mpeg4" if suffix == "avi" else "h264",
        sound_spans=(),
    )
    found = dict(filter(None, stills(UPath(path), [37.25, 0.75, 19.75, 20.25, 99])))
    levels = {moment: round(brightness(jpeg) / 40) for moment, jpeg in found.items()}
    assert levels == {0.75: 1, 19.75: 4, 20.25: 5, 37.25: 4}


def test_only_the_likeliest_fakes_are_decoded_again_and_only_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(thumbnails, "MOST_VIDEOS", 1)
    path, spans = write_media(tmp_path / "a.mp4"), [("audio", 0.1, 0.3), ("visual", *EVENT)]
    missing = [make_outcome(tmp_path / "b.mp4", 0.6, spans), make_outcome(tmp_path / "c.mp4", 0.1)]
    outcomes = add_thumbnails([*missing, make_outcome(path, 0.9, spans)], 1)
    shown = [[brightness(jpeg) > 200 for jpeg in outcome.thumbnails] for outcome in outcomes]
    assert shown == [[], [], [False, True]]

    (journal := Journal(UPath(tmp_path), "x")).add(outcomes)
    path.unlink()
    again = add_thumbnails(
        History(journal).recall([outcome.video for outcome in outcomes], None, False), 1
    )
    assert (again[2].thumbnails, again[2].timeline) == (
        outcomes[2].thumbnails,
        outcomes[2].timeline,
    )
    assert not capsys.readouterr().err
    add_thumbnails(missing, 1)
    assert "left out b.mp4" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_a_clip_has_its_picture_and_sound_in_step(tmp_path, suffix):
    source = Source(UPath(write_media(tmp_path / f"a.{suffix}")))
    [mp4] = filter(None, preview_clips(source, [Segment("audio", 0.9, 1.4, 1)]))
    (clip := tmp_path / "clip.mp4").write_bytes(mp4)
    (picture, sound), (whole_picture, whole_sound) = decode(clip), decode(source.path)
    assert np.add(find_flash(picture), 0.4) == pytest.approx(find_flash(whole_picture), abs=0.001)
    assert np.add(find_beep(sound), 0.4) == pytest.approx(find_beep(whole_sound), abs=0.005)


def test_a_clip_has_the_sound_of_its_segments_track(tmp_path):
    path = write_tracks(tmp_path / "a.mkv", np.roll(beep(16_000), -8000), beep(16_000))
    segments = [Segment("audio", 0.5, 1.5, 1, track) for track in (2, 1)]
    starts = []
    for mp4 in filter(None, preview_clips(Source(UPath(path)), segments)):
        (clip := tmp_path / "clip.mp4").write_bytes(mp4)
        starts.append(find_beep(join(Sound(Source(UPath(clip)))))[0])
    assert starts == pytest.approx([1.0, 0.5], abs=0.005)


def test_clips_go_to_the_likeliest_and_the_likeliest_new_fakes_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(previews, "MOST_VIDEOS", 1)
    path, spans = write_media(tmp_path / "a.mp4"), [("audio", *EVENT)]
    videos = [(0.9, "a", False), (0.9, "a", True), (0.8, "b", False), (0.7, "c", True)]
    outcomes = add_previews(
        [replace(make_outcome(path, p, spans, digest=d), is_new=new) for p, d, new in videos], 1
    )
    assert [any(outcome.previews) for outcome in outcomes] == [True, False, False, True]

    (journal := Journal(UPath(tmp_path), "x")).add(outcomes[:1])
    path.unlink()
    [again] = add_previews(History(journal).recall([outcomes[0].video], None, False), 1)
    assert again.previews == outcomes[0].previews and not capsys.readouterr().err


def test_copies_of_one_fake_take_no_other_videos_thumbnails(tmp_path, monkeypatch):
    monkeypatch.setattr(thumbnails, "MOST_VIDEOS", 2)
    path, videos = write_media(tmp_path / "a.mp4"), [(0.9, "a"), (0.9, "a"), (0.8, "b")]
    outcomes = [make_outcome(path, p, [("visual", *EVENT)], digest=d) for p, d in videos]
    assert [any(o.thumbnails) for o in add_thumbnails(outcomes, 1)] == [True, False, True]
