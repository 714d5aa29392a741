import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.evaluation.breakdown import auc_interval
from erf_tfd.evaluation.evaluate import evaluate
from tests.commands import invoke

LABELS = """file,modality,start,end,Generator
a,,,,none
b,,,,none
c,audio,1,1.5,found
d,visual,0,3,missed/2
e,audio,1,2,found
e,visual,1,2,found too
"""
PROBABILITIES = {"a": 0.2, "b": 0.6, "c": 0.9, "d": 0.1, "e": 0.7}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "labels.csv").write_text(LABELS)
    lines = (f"{name},{probability}\n" for name, probability in PROBABILITIES.items())
    (tmp_path / "prediction.txt").write_text("".join(lines))
    proposals = {name: [[probability, 1, 1.5]] for name, probability in PROBABILITIES.items()}
    (tmp_path / "prediction.json").write_text(json.dumps(proposals))
    return UPath(tmp_path)


def test_each_group_of_fakes_is_measured_against_the_genuine_videos(folder):
    by = ["generator", "modality", "length"]
    metrics = evaluate(folder, folder / "labels.csv", None, by=by)
    expected = {
        "generator=found/videos": 2,
        "generator=found/auc": 1,
        "generator=found too/videos": 1,
        "generator=missed/2/auc": 0,
        "generator=none/flagged": 0.5,
        "generator=none/auc": None,
        "modality=audio/ap@0.95": 1,
        "modality=audio+visual/ap@0.5": 0.5,
        "modality=visual/flagged": 0,
        "length=0-0.5 s/localization": 1,
        "length=0.5-1 s/videos": 1,
        "length=over 2 s/ap@0.5": 0,
    }
    assert {name: metrics[name] for name in expected} == expected
    with pytest.raises(UsageError, match=r"no 'speaker': choose from .*generator"):
        evaluate(folder, folder / "labels.csv", None, by=["speaker"])


def test_the_command_prints_a_row_for_each_group(folder):
    printed = invoke(
        "evaluate", folder, "--labels", folder / "labels.csv", "--by", "generator"
    ).stdout
    assert printed.splitlines()[-2].split()[:4] == ["generator=missed/2", "1", "0.000", "0.000"]


def test_the_interval_is_the_bootstraps():
    rng, is_fake = np.random.default_rng(0), np.arange(300) < 100
    scores = (rng.normal(size=300) + is_fake).round(1)
    resamples = rng.integers(300, size=(400, 300))
    aucs = [roc_auc_score(is_fake[chosen], scores[chosen]) for chosen in resamples]
    assert auc_interval(is_fake, scores) == pytest.approx(
        np.quantile(aucs, [0.025, 0.975]), abs=0.01
    )
