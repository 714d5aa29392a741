"""The report, in a real browser."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from upath import UPath

from erf_tfd.evaluation.evaluate import evaluate
from erf_tfd.report import data
from erf_tfd.result import Segment
from tests.files import EVENT, write_media
from tests.outcomes import make_outcome
from tests.report.pages import CAUSE, HOSTILE, NAMES, assert_plays_the_event, write


def test_the_table_sorts_and_filters_and_names_stay_text(visit, run):
    page = visit(run)
    expect(page.locator("h1")).to_have_text("2 of 4 videos flagged")
    expect(page.locator("header")).to_contain_text(HOSTILE)
    expect(page.locator(NAMES)).to_have_text([HOSTILE, "gone.mp4", "b.mp4", "bad.mp4"])
    expect(page.locator("#failures dd")).to_have_text(CAUSE)
    page.locator("thead").get_by_text("Probability").click()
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


def test_the_address_holds_the_view_so_that_back_and_links_work(visit, run):
    page = visit(run)
    page.get_by_role("button", name="Fake").click()
    page.locator("thead").get_by_text("Probability").click()
    page.locator(NAMES).last.click()
    link = page.url
    for names, chosen in [(["gone.mp4", HOSTILE], "gone.mp4"), ([HOSTILE, "gone.mp4"], HOSTILE)]:
        page.go_back()
        expect(page.locator(NAMES)).to_have_text(names)
        expect(page.locator("#detail h2")).to_have_text(chosen)
    page.goto("about:blank")
    visit(link)
    expect(page.locator(NAMES)).to_have_text(["gone.mp4", HOSTILE])
    expect(page.locator("#detail h2")).to_have_text(HOSTILE)
    page.goto(link.partition("#")[0] + "#filter=constructor&sort=x&only=x&video=<b>")
    expect(page.locator(NAMES)).to_have_count(4)
    expect(page.locator("#detail")).to_have_text("This report has no video named <b>.")


def test_new_videos_and_duplicates_are_shown_and_filtered(visit, tmp_path):
    outcomes = [
        replace(make_outcome(tmp_path / name, 0.9, digest=digest), is_new=name != "old.mp4")
        for name, digest in [("old.mp4", "a"), ("copy.mp4", "a"), ("fresh.mp4", "b")]
    ]
    page = visit(write(tmp_path, outcomes))
    page.locator("#only").get_by_text("New").click()
    expect(page.locator(NAMES)).to_have_text(["newduplicatecopy.mp4", "newfresh.mp4"])
    expect(page.locator("#copies")).to_contain_text("A duplicate of old.mp4")
    page.locator("#copies a").click()
    expect(page.locator("#copies")).to_contain_text("The same content as copy.mp4")


def test_a_video_under_the_threshold_has_a_reason_and_a_moment_to_play(visit, tmp_path):
    outcome = make_outcome(write_media(tmp_path / "a.mp4"), 0.74)
    candidates = Segment("audio", 0.1, 0.3, 0.1), Segment("visual", *EVENT, 0.4)
    result = replace(outcome.result, visual_probability=0.74, candidates=candidates)
    page = visit(write(tmp_path, [replace(outcome, result=result)], threshold=0.75))
    expect(page.locator("#why")).to_have_text(
        "Not flagged: the picture is forged with probability 0.740, "
        "which is not above the threshold of 0.750."
    )
    expect(page.locator(".visual .threshold")).to_have_attribute("y1", "11.5")  # Of 46.
    page.keyboard.press("Enter")
    assert_plays_the_event(page)


def test_a_phone_shows_the_table_and_the_player_without_scrolling_sideways(visit, run):
    page = visit(run)
    page.set_viewport_size({"width": 360, "height": 640})
    page.locator(NAMES).first.click()
    expect(page.locator("#player video")).to_be_in_viewport()
    for part in ("html", "#scroller", "#detail"):
        assert page.locator(part).evaluate("node => node.scrollWidth <= node.clientWidth")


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
    expect(page.locator("#measured .operating-point")).to_have_count(2)
    expect(page.locator("#roc")).to_contain_text("At 0.500: 50% of fakes, and 50% of real videos")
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
    page.get_by_role("button", name="Next page").click()
    expect(page.locator("#detail .facts")).to_have_text(str(tmp_path / "499.mp4"))
    expect(page.locator(".segments video")).to_be_visible()  # In place of a stored thumbnail.
    expect(page.locator(".segments video")).to_have_js_property("currentTime", 1.2)
    for name, n_curves in [("301.mp4", 2), ("296.mp4", 2), ("295.mp4", 0)]:
        page.get_by_role("searchbox").fill(name)
        expect(page.locator("#detail h2")).to_have_text(name)
        expect(page.locator(".timeline .scores")).to_have_count(n_curves)
