import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from erf_tfd.report.thumbnails import add_thumbnails
from tests.files import EVENT, write_media
from tests.outcomes import make_outcome
from tests.report.pages import CAUSE, HOSTILE, RECORD_FRAME_TIMES, write

expect.set_options(timeout=120_000)


LOCAL = ("file:", "blob:", "http://127.0.0.1:")


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("`chromium` is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """No page may raise an error, break its own policy, or ask for anything but local files."""
    page, faults = browser.new_page(), []
    page.add_init_script(RECORD_FRAME_TIMES)
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda r: r.url.startswith(LOCAL) or faults.append(r.url))

    def visit(out):
        page.goto(out if isinstance(out, str) else (out / "report.html").as_uri())
        expect(page.locator("#detail h2")).to_be_visible()
        return page

    yield visit
    page.close()
    assert not faults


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
