"""The nightly loop, on the command line and in a real browser."""

import shutil

from playwright.sync_api import expect

from tests.commands import invoke
from tests.flows.runs import read_run, write_model, write_videos
from tests.report.pages import NAMES, download


def test_score_move_add_mark_download_fine_tune_and_score(flows, visit, tmp_path, tmp_path_factory):
    model, out, tuned = (
        write_model(tmp_path_factory.mktemp("model")),
        tmp_path / "out",
        tmp_path / "tuned",
    )
    # Every fourth clip is genuine, and the model flags them all.
    write_videos(videos := tmp_path / "videos", [0, 4, 8])
    invoke("score", videos, "--out", out, "--model", model)
    page = visit(out)
    page.locator(NAMES, has_text="000.mp4").click()
    page.keyboard.press("g")

    videos = videos.rename(tmp_path / "archive")
    write_videos(videos, [1, 2, 12])
    shutil.copy(videos / "000.mp4", videos / "upload.mp4")
    invoke("score", videos, "--out", out, "--model", model)
    assert read_run(out)["counts"]["extracted"] == 3

    page = visit(out)
    expect(page.locator("tbody tr", has=page.locator(".genuine"))).to_have_count(2)
    page.locator("#only").get_by_text("New").click()
    expect(page.locator(NAMES)).to_have_count(4)
    page.locator("#only").get_by_text("New").click()
    for number, key in {1: "f", 2: "f", 4: "g", 8: "g", 12: "g"}.items():
        page.locator(NAMES, has_text=f"{number:03}.mp4").click()
        page.keyboard.press(key)
    labels = download(page, tmp_path / "downloads/labels.csv")

    # This model is too small to learn them. `tests/training/test_marks.py` shows that marks teach.
    done = invoke("train", labels, "--model", model, "--out", tuned, "--cache", out / "cache")
    assert "few marks (6)" in done.stderr
    invoke("score", videos, "--out", out, "--model", tuned)
    record = read_run(out)
    assert (record["model"], record["counts"]["extracted"]) == (str(tuned), 0)
    expect(visit(out).locator("#marks")).to_contain_text("2 forged, 4 genuine")
