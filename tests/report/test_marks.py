"""Marks, from the keyboard to the label reader."""

import csv
import os

from playwright.sync_api import expect
from upath import UPath

from erf_tfd.datasets.layouts import find_splits, labelled_fakes
from erf_tfd.evaluation.evaluate import evaluate
from tests.outcomes import make_outcome
from tests.report.pages import HOSTILE, NAMES, download, write

SPANS = [("audio", 0.2, 0.5), ("visual", 1.0, 1.4)]


def read_back(path):
    [split] = find_splits(path)
    return {split.locate(label.file).path: label for label in split.labels()}


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def test_marks_by_keyboard_follow_the_content_and_become_labels(visit, tmp_path):
    def report(folder, spans):
        digests = "abcdefa"
        outcomes = [
            make_outcome(tmp_path / folder / f"{folder}{n}.mp4", 0.9 - n / 100, spans, digest=d)
            for n, d in enumerate(digests)
        ]
        return visit(write(tmp_path, outcomes))

    page = report("old", SPANS)
    each = [
        "Shift+F g",  # The later mark overrules.
        "Shift+G ArrowRight Shift+F f",
        "Shift+F",  # Its other segment may be forged too, so no times can be given.
        "Shift+G ArrowRight Shift+G",
        "u",
        "f f",
    ]
    for number, keys in enumerate(each):
        expect(page.locator("#detail h2")).to_have_text(f"old{number}.mp4")
        press(page, f"{keys} j")
    marked = ["genuine", "forged", "forged", "genuine", "unsure", "", "genuine"]
    expect(page.locator("td.marked")).to_have_text(marked)

    page = report("new", [("audio", 0.3, 0.9)])
    expect(page.locator("td.marked")).to_have_text(marked)
    labels = read_back(path := download(page, tmp_path / "labels.csv"))
    assert evaluate(UPath(tmp_path), path, None)["accuracy"] == 0.5
    assert {fake.name for fake in labelled_fakes(path)} == {"new1.mp4", "new2.mp4"}
    assert [*labels] == [str(tmp_path / f"new/new{n}.mp4") for n in range(4)]
    assert [
        (x.is_fake, x.audio_fake_segments, x.visual_fake_segments) for x in labels.values()
    ] == [
        (False, [], []),
        (True, [], [(1.0, 1.4)]),
        (True, [], []),
        (False, [], []),
    ]
    page.locator("#only").get_by_text("Unmarked").click()
    expect(page.locator(NAMES)).to_have_text(["new5.mp4"])


def test_any_name_stays_text_in_the_labels_and_is_read_back(visit, tmp_path):
    names = [HOSTILE, "=1+1.mp4", '@a",=2;=3.mp4', "a\r\n=4.mp4", "a\\b%41.mp4", "a.mp4 "]
    paths = [str(tmp_path / name) for name in (*names, os.fsdecode(b"\xff.mp4"))]
    outcomes = [make_outcome(path, 0.9, name=f"{n}.mp4") for n, path in enumerate(paths)]
    page = visit(write(tmp_path, outcomes))
    press(page, "g j " * len(paths))
    path = download(page, tmp_path / "labels.csv")
    assert [*read_back(path)] == paths
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert {cell[:1] for row in csv.reader(file) for cell in row} <= {*"fmseg/", ""}


def test_a_browser_that_keeps_nothing_says_so(visit, run):
    page = visit(run)
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    press(page, "g")
    expect(page.locator("#marks")).to_contain_text("1 genuine, 0 unsure. This browser is not keep")
