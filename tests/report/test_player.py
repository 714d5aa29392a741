"""A reviewer sees and hears the right stretch, or is told why not."""

from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from erf_tfd.report.previews import add_previews
from erf_tfd.result import Segment
from tests.files import EVENT, write_media
from tests.outcomes import make_outcome
from tests.report.pages import assert_plays_the_event, write

NOTICE, CLIP_START = "#player .notice", 0.48
SHORT = {"frame_times": (0, 0.04), "sound_spans": ()}


def flagged(path):
    outcome = make_outcome(path, 0.9, [("visual", *EVENT)])
    result = replace(outcome.result, audio_probability=0.1, visual_probability=0.9)
    return replace(outcome, result=result)


def test_a_server_with_no_range_requests_plays_the_right_stretch(visit, tmp_path):
    write(tmp_path / "out", [flagged(write_media(tmp_path / "a.mp4"))])
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{server.server_port}/out/report.html")
        page.locator(".segments .play").click()
        assert_plays_the_event(page)
        expect(page.locator(NOTICE)).to_be_hidden()
        (tmp_path / "a.mp4").unlink()
        page.reload()
        expect(page.locator(NOTICE)).to_contain_text("is not on this server. This stretch has no")
        server.shutdown()


@pytest.mark.parametrize(
    ("codecs", "later", "reason"),
    [
        ({"video_codec": "mpeg4"}, None, "has no picture that this browser can decode"),
        ({"sound_codec": "ac3"}, None, "has no sound that this browser can decode"),
        ({}, lambda path: path.unlink(), "is out of this browser's reach"),
        ({}, partial(write_media, **SHORT), "lasts 0:00.1 in this browser, but what was scored"),
    ],
)
def test_a_clip_plays_in_place_of_a_file_that_would_mislead(visit, tmp_path, codecs, later, reason):
    path = write_media(tmp_path / "a.mp4", **codecs)
    write(tmp_path, add_previews([flagged(path)], 1))
    if later:
        later(path)
    page = visit(tmp_path)
    page.locator(".segments .play").click()
    expect(page.locator(NOTICE)).to_contain_text(f"The file {reason}")
    expect(page.locator(NOTICE)).to_contain_text("This is a preview clip of 0.48")
    assert_plays_the_event(page, CLIP_START)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_file_whose_timestamps_start_late_plays_the_right_stretch(visit, tmp_path, suffix):
    times = tuple(0.6 + frame / 25 for frame in range(50))
    sound = {"sound_spans": ((0.6, 2.6),), "sound_codec": "flac"}  # AAC would start a frame early.
    path = write_media(tmp_path / f"a.{suffix}", frame_times=times, **sound)
    page = visit(write(tmp_path, [flagged(path)]))
    page.locator(".segments .play").click()
    assert_plays_the_event(page, clip_start=-0.6)
    expect(page.locator(NOTICE)).to_be_hidden()


def test_a_segment_shows_its_face_and_plays_its_own_channel(visit, tmp_path):
    outcome = flagged(write_media(tmp_path / "a.mp4"))
    segments = (
        Segment("visual", *EVENT, 0.9, 2, box=(0.25, 0, 0.5, 0.5)),
        Segment("audio", *EVENT, 0.8, channels=(2,)),
    )
    outcome = replace(outcome, result=replace(outcome.result, segments=segments))
    page = visit(write(tmp_path, add_previews([outcome], 1)))
    expect(page.locator(".segments b")).to_have_text(["▶ Picture, face 2", "▶ Sound, channel 2"])
    box = page.locator("#player .face rect")
    expect(box).to_be_visible()
    assert [box.get_attribute(name) for name in ("x", "width", "height")] == ["16", "16", "24"]
    page.keyboard.press("ArrowRight")
    expect(page.locator(NOTICE)).to_contain_text("with channel 2 alone")
    expect(box).to_have_count(0)


def test_a_wrong_copy_is_refused_and_a_right_one_can_be_given_up(visit, tmp_path):
    page = visit(write(tmp_path, [flagged(tmp_path / "gone.mp4")]))
    for wrong in (tmp_path / "results.csv", write_media(tmp_path / "short.mp4", **SHORT)):
        page.locator("#player input").set_input_files(wrong)
        expect(page.locator(NOTICE)).to_contain_text(f"“{wrong.name}”")
        expect(page.locator(NOTICE)).to_contain_text("so it is not used")
        expect(page.locator("#player video")).to_have_count(0)
    page.locator("#player input").set_input_files(write_media(tmp_path / "copy.mp4"))
    expect(page.locator(NOTICE)).to_contain_text("is in use")
    page.locator(".segments .play").click()
    assert_plays_the_event(page)
    page.get_by_role("button", name="Stop using the copy").click()
    expect(page.locator("#player video")).to_have_count(0)
