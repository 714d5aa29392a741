import os
from pathlib import Path

import pytest
from hypothesis import settings

import erf_tfd
from erf_tfd.sample import make_sample

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolated_services(tmp_path_factory):
    """No test may reach the user's Prefect server or database, or a cloud's metadata address."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.delenv("PREFECT_API_URL", raising=False)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("DO_NOT_TRACK", "1")
        yield


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("ERF_TFD_TEST_DATA")):
        pytest.skip("ERF_TFD_TEST_DATA does not name the folder of real media files")
    return Path(folder)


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
