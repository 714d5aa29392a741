import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from erf_tfd import Result
from tests.outcomes import make_result

ROOT = Path(__file__).parents[1]
IMPORT = """
import logging, os, random, signal, sys, threading, warnings
import av, huggingface_hub, numpy, pandas, pyarrow.parquet, scipy.signal, sklearn.metrics, torch

def state():
    return {
        "environment": dict(os.environ),
        "logging": (logging.root.level, [*logging.root.handlers]),
        "warnings": [*warnings.filters],
        "signals": [signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM)],
        "streams": (sys.stdout, sys.stderr, sys.excepthook),
        "threads": (threading.active_count(), torch.get_num_threads()),
        "torch": (torch.is_grad_enabled(), torch.get_default_dtype()),
        "torch-random": torch.get_rng_state().tolist(),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "imports": {"prefect", "matplotlib.pyplot"} & sys.modules.keys(),
    }

before = state()
from erf_tfd import *
load_model(device="cpu")
print(*(name for name, value in state().items() if value != before[name]))
"""


def test_importing_and_loading_change_no_global_state():
    done = subprocess.run([sys.executable, "-c", IMPORT], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, []), done.stderr


def test_a_result_becomes_tables():
    result = make_result(0.75, [("audio", 0.4, 0.8)])
    [row] = result.to_frame().itertuples()
    assert (row.verdict, row.fake_probability, row.n_segments) == ("fake", 0.75, 1)
    assert result.segments_to_frame().values[:, :4].tolist() == [["audio", 0.4, 0.8, 0.9]]
    assert result.frame_scores.to_frame().audio.idxmax() == 0.4
    assert Result().segments_to_frame().dtypes.equals(result.segments_to_frame().dtypes)
    assert np.isnan(Result().to_frame().fake_probability[0])


def test_a_plot_has_each_streams_scores_and_segments():
    result = make_result(0.75, [("visual", 0.4, 0.8)])
    sound, picture = result.plot().axes
    np.testing.assert_array_equal(picture.lines[0].get_ydata(), result.frame_scores.visual)
    assert [patch.get_x() for patch in picture.patches] == [0.4] and not sound.patches
    assert Result().plot().axes[0].texts[0].get_text() == "no evidence"
    pyplot.close("all")


def test_the_manuals_examples_run(flows, sample, tmp_path, monkeypatch):
    """In one folder, where later pages read what the one on Python wrote."""
    pages = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")], key=lambda p: p.stem != "python")
    shutil.copytree(sample, tmp_path / "out/sample")
    monkeypatch.chdir(tmp_path)
    for page in pages:
        names = {}
        for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            exec(compile(code, page.name, "exec"), names)
    assert (tmp_path / "forged.png").exists() and (tmp_path / "results/report.html").exists()
    pyplot.close("all")
