import os
from pathlib import Path

import pytest
import soundfile
from hypothesis import settings

import erf_tfd
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.sample import make_sample, make_streams
from tests.commands import run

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


@pytest.fixture(scope="session")
def forged(tmp_path_factory):
    genuine = tmp_path_factory.mktemp("genuine")
    frames, samples = make_streams({})
    for speaker in range(3):
        (genuine / f"{speaker}.mp4").write_bytes(encode_mp4(frames[:55], samples[: 55 * 640]))
        soundfile.write(genuine / f"{speaker}.flac", samples[speaker * 32_000 :][:40_000], 16_000)
    out = tmp_path_factory.mktemp("forged")
    run("forge", genuine, "--out", out, "--clips", 32)
    return out
