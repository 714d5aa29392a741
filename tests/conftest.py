import gc
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
import soundfile
from filelock import FileLock
from hypothesis import settings

import erf_tfd
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.sample import make_sample, make_streams
from tests.commands import invoke
from tests.servers import prefect_server

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

SLOWEST_FOLDERS = ("training", "flows", "cli", "report")


def pytest_configure(config):
    """Keep the tests from the user's Prefect server and cloud, and a cloud's metadata address.

    A fixture would be too late: Prefect reads its settings when a test's file imports it.
    """
    patch, home = pytest.MonkeyPatch(), TemporaryDirectory(prefix="prefect-")
    config.add_cleanup(patch.undo)
    config.add_cleanup(home.cleanup)
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_"))]:
        patch.delenv(name)
    patch.setenv("PREFECT_HOME", home.name)
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    patch.setenv("AWS_CONFIG_FILE", os.devnull)
    patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    patch.setenv("DO_NOT_TRACK", "1")


def pytest_collection_modifyitems(items):
    """Run the slow tests first, so that no xdist worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in SLOWEST_FOLDERS)


def pytest_collection_finish():
    """Spare the garbage collector the millions of objects that the imports made."""
    gc.freeze()


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """A real server, which later commands use too: that saves each of them starting its own."""
    with (
        prefect_server(tmp_path_factory.mktemp("server")) as client,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PREFECT_API_URL", str(client.base_url).rstrip("/"))
        yield client
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        # Prefect would send its last batches at exit, when the server is gone.
        APILogWorker.drain_all()
        EventsWorker.drain_all()


@pytest.fixture
def flows(prefect_api):
    from erf_tfd import flows  # isort: skip
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: os.environ["PREFECT_API_URL"]}):
        yield flows


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("ERF_TFD_TEST_DATA")):
        pytest.skip("ERF_TFD_TEST_DATA does not name the folder of real media files")
    return Path(folder)


@pytest.fixture(scope="session")
def containers(data):
    """Each awkward file's streams and length, by its name."""
    listed = pd.read_csv(data / "containers/index.csv", index_col="file")
    # The list counts this one's padding. Its gapless tag says 24,000 samples at 8 kHz.
    listed.loc["androidx_bbb_1ch_8kHz_aac_lc.m4a", "seconds"] = 3.0
    return listed


@pytest.fixture(scope="session")
def detector():
    return erf_tfd.load_model(device="cpu")


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A folder with forged.mp4 and untouched.mp4."""
    folder = tmp_path_factory.mktemp("sample")
    for name, content in make_sample().items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="session")
def forged(tmp_path_factory):
    """A small forged set, made once for all xdist workers."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with FileLock(shared / "forged.lock"):
        if not (shared / "forged").exists():
            forge(tmp_path_factory.mktemp("genuine"), own / "draft")
            (own / "draft").rename(shared / "forged")
    return shared / "forged"


def forge(genuine, out):
    frames, samples = make_streams({})
    for speaker in range(3):
        (genuine / f"{speaker}.mp4").write_bytes(encode_mp4(frames[:55], samples[: 55 * 640]))
        soundfile.write(genuine / f"{speaker}.flac", samples[speaker * 32_000 :][:40_000], 16_000)
    invoke("forge", genuine, "--out", out, "--clips", 32)
