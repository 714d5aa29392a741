"""What is imported only once it is needed. `make lint` checks the layers."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("imported", "forbidden"),
    [
        ("erf_tfd.cli, erf_tfd.tasks.server_launch", {"torch", "prefect", "pandas", "av"}),
        ("erf_tfd.detector, erf_tfd.training.trainer, erf_tfd.forge.dataset", {"transformers"}),
        ("erf_tfd.media.picture, erf_tfd.report.preview_clips", {"pandas", "scipy", "cv2"}),
    ],
    ids=["the command line", "the model", "a decoding process"],
)
def test_slow_imports_wait_until_they_are_needed(imported, forbidden):
    code = f"import sys, {imported}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not forbidden & set(loaded.stdout.split())
