"""The directions that imports may take."""

import pkgutil
import subprocess
import sys

import pytest

import erf_tfd


def modules(*packages):
    folders = [(f"{erf_tfd.__path__[0]}/{name}", f"erf_tfd.{name}.") for name in packages]
    return [m.name for folder, prefix in folders for m in pkgutil.walk_packages([folder], prefix)]


LOGIC = ("datasets", "evaluation", "feature_cache", "media", "outputs", "report", "segments")


@pytest.mark.parametrize(
    ("imported", "forbidden"),
    [
        (["erf_tfd.cli"], {"torch", "prefect", "pandas", "av"}),
        (modules(*LOGIC), {"torch", "prefect"}),
        ([*modules("model", "training", "forge"), "erf_tfd.detector"], {"prefect", "transformers"}),
    ],
    ids=["the command line", "the logic around the model", "the model"],
)
def test_what_each_layer_leaves_unimported(imported, forbidden):
    code = f"import sys, {', '.join(imported)}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not forbidden & set(loaded.stdout.split())
