"""Write reports of made-up results, and see what they play."""

from dataclasses import replace

import pytest
from upath import UPath

from erf_tfd.pipeline.writing import write_run
from tests.files import EVENT
from tests.outcomes import RUN
from tests.servers import wait_for

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp; {{7*7}} #?%41 视频<!--.mp4"
CAUSE = "</script><script>alert(2)</script> is no video"
NAMES = "tbody td.name"
RECORD_FRAME_TIMES = """document.addEventListener("play", ({ target }) => {
    const record = () => {
        if (target.paused) return;
        target.frameTimes.push(target.currentTime);
        requestAnimationFrame(record);
    };
    target.frameTimes = [];
    requestAnimationFrame(record);
}, true)"""


def write(out, outcomes, **changes):
    write_run(UPath(out), outcomes, replace(RUN, **changes), None, "prediction.txt")
    return out


def assert_plays_the_event(page, clip_start=0):
    # Chromium counts the time before a late first timestamp as played.
    played = """v => {
        const last = v.played.length - 1;
        const hasPlayed = last >= 0 && v.played.end(last) > (v.firstSeconds ?? 0) + 0.01;
        return v.paused && hasPlayed && [v.played.start(last), v.currentTime, v.frameTimes];
    }"""
    start, end, frames = wait_for(lambda: page.locator("#player video").evaluate(played))
    start, end = start + clip_start, end + clip_start
    assert start == pytest.approx(EVENT[0], abs=0.05) and EVENT[1] <= end
    # It stops at the first chance. How late that is depends on the machine.
    assert sum(seconds + clip_start > EVENT[1] + 0.05 for seconds in frames) <= 1


def download(page, path):
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download labels").click()
    saved.value.save_as(path)
    return UPath(path)
