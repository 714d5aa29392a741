"""The report, in a real browser."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright
from upath import UPath

from erf_tfd.evaluation.evaluate import evaluate
from erf_tfd.pipeline.writing import write_run
from erf_tfd.report import data
from erf_tfd.report.thumbnails import add_thumbnails
from tests.files import EVENT, write_media
from tests.outcomes import RUN, make_outcome
from tests.servers import wait_for

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp; {{7*7}} #?%41 视频<!--.mp4"
CAUSE = "</script><script>alert(2)</script> is no video"
NAMES = "tbody td.name"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("`chromium` is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """No page may raise an error, break its own policy, or ask for anything but local files."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or faults.append(r.url))

    def visit(out):
        page.goto((out / "report.html").as_uri())
        expect(page.locator("#detail h2")).to_be_visible()
        return page

    yield visit
    page.close()
    assert not faults


def write(out, outcomes, **changes):
    write_run(UPath(out), outcomes, replace(RUN, **changes), None, "prediction.txt")
    return out


@pytest.fixture
def run(tmp_path):
    (videos := tmp_path / "home/videos").mkdir(parents=True)
    write_media(videos / "a.mp4").rename(videos / HOSTILE)
    outcomes = [
        make_outcome(videos / "b.mp4", 0.2),
        make_outcome(videos / "bad.mp4", error=CAUSE),
        make_outcome(videos / HOSTILE, 0.9, [("audio", 0.2, 0.5), ("visual", *EVENT)]),
        make_outcome(videos / "gone.mp4", 0.7, [("visual", *EVENT)]),
    ]
    return write(tmp_path / "home/out", add_thumbnails(outcomes, 1), inputs=[HOSTILE])


def assert_plays_the_event(page):
    played = "v => v.paused && v.played.length && [v.played.start(0), v.currentTime]"
    start, end = wait_for(lambda: page.locator("#player video").evaluate(played), 30)
    assert start == pytest.approx(EVENT[0], abs=0.05) and EVENT[1] <= end < 2


def test_the_table_sorts_and_filters_and_names_stay_text(visit, run):
    page = visit(run)
    expect(page.locator("h1")).to_have_text("2 of 4 videos flagged")
    expect(page.locator("header")).to_contain_text(HOSTILE)
    expect(page.locator(NAMES)).to_have_text([HOSTILE, "gone.mp4", "b.mp4", "bad.mp4"])
    expect(page.locator("#failures dd")).to_have_text(CAUSE)
    page.locator("thead").get_by_text("Score").click()
    expect(page.locator(NAMES)).to_have_text(["b.mp4", "gone.mp4", HOSTILE, "bad.mp4"])
    page.get_by_role("button", name="Fake").click()
    expect(page.locator(NAMES)).to_have_text(["gone.mp4", HOSTILE])
    page.get_by_role("searchbox").fill("ONERROR=")
    expect(page.locator("#detail h2")).to_have_text(HOSTILE)
    page.get_by_role("button", name="Failed").click()
    expect(page.locator("#nothing")).to_be_visible()
    page.get_by_role("searchbox").fill("")
    expect(page.locator("#detail")).to_contain_text(CAUSE)


@pytest.mark.parametrize("moved", ["home", "home/out"])
def test_a_click_plays_a_segment_after_the_report_has_moved(visit, run, tmp_path, moved):
    place = (tmp_path / moved).rename(tmp_path / "elsewhere")
    page = visit(place / "out" if moved == "home" else place)
    expect(page.locator(".segments img")).to_have_count(2)
    expect(page.locator(".segments img").last).to_have_js_property("naturalWidth", 64)
    lane, segment = (page.locator(f".visual .{n}").bounding_box() for n in ("lane", "segment"))
    assert (segment["x"] - lane["x"]) / lane["width"] == pytest.approx(EVENT[0] / 2, abs=0.01)
    expect(page.locator(".timeline .scores")).to_have_count(2)
    page.locator(".visual .segment").click()
    assert_plays_the_event(page)


def test_a_copy_plays_in_place_of_a_file_that_is_out_of_reach(visit, run, tmp_path):
    page = visit(run)
    page.keyboard.press("ArrowDown")
    page.locator("#player input").set_input_files(write_media(tmp_path / "copy.mp4"))
    page.locator(".segments button").click()
    assert_plays_the_event(page)


def test_evaluate_adds_the_curves_and_the_true_segments(visit, run, tmp_path):
    labels = [{"file": name, "modify_type": "real"} for name in ("gone.mp4", "bad.mp4")]
    labels += [{"file": HOSTILE, "visual_fake_segments": [EVENT]}]
    for missed in ([], [[0.5, 0.75]]):  # The second evaluation takes the first one's place.
        (path := UPath(tmp_path / "labels.json")).write_text(
            json.dumps([*labels, {"file": "b.mp4", "audio_fake_segments": missed}])
        )
        evaluate(UPath(run), path, "ddl-av")
    page = visit(run)
    expect(page.locator("#metrics div").first).to_have_text("AUC0.500")
    expect(page.locator("#measured .curve")).to_have_count(2)
    expect(page.locator(".visual .truth")).to_have_count(1)
    page.get_by_role("button", name="False alarms").click()
    expect(page.locator(NAMES)).to_have_text(["gone.mp4"])
    page.get_by_role("button", name="Missed").click()
    expect(page.locator("#detail")).to_contain_text(re.compile(r"b\.mp4.*forged: 0\.50.0\.75 s"))


def test_a_report_of_other_videos_gets_no_labels(run, tmp_path):
    write(tmp_path, [make_outcome("/in/c.mp4", 0.1)])
    before = shutil.copy(run / "report.html", tmp_path / "report.html").read_bytes()
    (path := UPath(tmp_path / "labels.json")).write_text('{"file": "c.mp4", "modify_type": "real"}')
    assert evaluate(UPath(tmp_path), path, None)["accuracy"] == 1
    assert (tmp_path / "report.html").read_bytes() == before


def test_a_large_run_has_pages_and_a_timeline_for_every_flagged_video(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "MOST_UNFLAGGED_TIMELINES", 5)
    outcomes = [
        make_outcome(tmp_path / f"{n:03}.mp4", n / 600, [("visual", *EVENT)] * (n > 300))
        for n in range(600)
    ]
    write_media(tmp_path / "499.mp4")
    page = visit(write(tmp_path, outcomes, shipped_weights=False, model="/models/mine"))
    expect(page.locator("#trust")).to_contain_text("your own model, from /models/mine")
    expect(page.locator(NAMES)).to_have_count(100)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#detail .facts")).to_have_text(str(tmp_path / "499.mp4"))
    expect(page.locator(".segments video")).to_be_visible()  # In place of a stored thumbnail.
    expect(page.locator(".segments video")).to_have_js_property("currentTime", 1.2)
    for name, n_curves in [("301.mp4", 2), ("296.mp4", 2), ("295.mp4", 0)]:
        page.get_by_role("searchbox").fill(name)
        expect(page.locator("#detail h2")).to_have_text(name)
        expect(page.locator(".timeline .scores")).to_have_count(n_curves)
