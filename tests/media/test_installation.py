"""A broken installation is no video's fault."""

from importlib import import_module

import pytest
from upath import UPath

from erf_tfd import ErfTfdError, MediaError
from erf_tfd.media import isolation
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source
from tests.files import write_media


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Give a function that puts files first on the path of new decoding processes."""
    monkeypatch.setattr(isolation, "_idle", processes := [])
    monkeypatch.syspath_prepend(tmp_path / "site")

    def write(files):
        for name, text in files.items():
            (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "site" / name).write_text(text)

    yield write
    for process in processes:
        process.kill()


NO_CASCADE = {"cv2/__init__.py": "", "cv2/data.py": "haarcascades = __file__[:-7]"}


@pytest.mark.parametrize(
    ("files", "reader", "message"),
    [
        (NO_CASCADE, "pyav", "cascade cannot be used.*opencv-python-headless<5"),
        ({"cv2.py": "raise ImportError('no libGL')"}, "pyav", r"cannot be used \(no libGL\)"),
        ({"decord.py": "raise OSError('no library')"}, "decord", "decord cannot be used"),
    ],
)
def test_a_broken_package_is_not_blamed_on_the_file(install, tmp_path, files, reader, message):
    install(files)
    source = Source(UPath(write_media(tmp_path / "a.mp4")), reader=reader)
    with pytest.raises(ErfTfdError, match=message) as raised:
        list(isolation.decode_in_subprocess(Picture(source, 32)))
    assert not isinstance(raised.value, MediaError)


def test_any_failed_import_is_the_installations_fault():
    with pytest.raises(ErfTfdError, match="installation is incomplete") as raised:
        isolation.call_in_subprocess(import_module, "erf_tfd.no_such_module")
    assert not isinstance(raised.value, MediaError)


def test_the_run_stops_and_the_next_scores_the_video(flows, install, tmp_path):
    install(NO_CASCADE)
    video, out = str(write_media(tmp_path / "a.mp4", sound_spans=())), tmp_path / "out"
    with pytest.raises(ErfTfdError, match="cascade cannot be used"):
        flows.score([video], out)
    assert not [*out.rglob("*.parquet")]

    (tmp_path / "site").rename(tmp_path / "removed")
    isolation._idle.pop().kill()
    counts = flows.score([video], out).counts
    assert (counts.extracted, counts.failed) == (1, 0)
