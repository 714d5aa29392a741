import json

import numpy as np
import pytest
from typer.testing import CliRunner

from erf_tfd import UsageError, cli
from erf_tfd.datasets.labels import Label
from erf_tfd.evaluation import comparison
from erf_tfd.evaluation.evaluate import compare, evaluate
from erf_tfd.evaluation.metrics import Matched, measure
from erf_tfd.evaluation.protocols import PROTOCOLS
from erf_tfd.outputs.submission import Prediction
from tests.evaluation.test_evaluate import predict, write


def made_up(rng, n_videos):
    """Labels, and two runs that share what makes a video hard. The second is better."""
    labels = [Label(file=str(n), fake_segments=[(1, 2)] * (n % 2)) for n in range(n_videos)]
    hardness, runs = rng.normal(size=n_videos), []
    for skill in (1, 1.5):
        scores = skill * (np.arange(n_videos) % 2) + hardness + rng.normal(0, 0.4, n_videos)
        ends = 2 + rng.exponential(0.3 / skill, n_videos)
        runs.append(
            [
                Prediction(s, np.array([[s, 1, e], [0, 3, 4]]))
                for s, e in zip(scores, ends, strict=True)
            ]
        )
    return labels, runs


@pytest.mark.parametrize("protocol", PROTOCOLS.values())
def test_a_subset_measures_as_it_would_alone(protocol):
    labels, [run, _] = made_up(rng := np.random.default_rng(0), 60)
    own = np.flatnonzero(chosen := rng.random(60) < 0.6)
    alone = measure([run[i] for i in own], [labels[i] for i in own], protocol, 0.5)
    assert Matched(run, labels, protocol, 0.5).measure(chosen) == pytest.approx(alone)


def test_the_interval_is_as_wide_as_the_difference_varies_between_samples():
    rng, samples = np.random.default_rng(1), []
    for _ in range(120):
        labels, runs = made_up(rng, 200)
        samples.append([Matched(run, labels, PROTOCOLS["ddl-av"], 0.5) for run in runs])
    measured = [(first.measure(), second.measure()) for first, second in samples]
    found = [comparison.find_differences(*pair) for pair in samples[:4]]
    for name in ("auc", "localization", "final"):
        differences = [second[name] - first[name] for first, second in measured]
        assert found[0][name].difference == pytest.approx(differences[0])
        margin = np.mean([own[name].high - own[name].difference for own in found])
        assert margin == pytest.approx(1.96 * np.std(differences), rel=0.3)


@pytest.fixture
def labels(tmp_path):
    records = [
        {"file": name, "split": split, "fake_segments": [[1, 2]] * (name in "bd")}
        for name, split in zip("abcd", ("dev", "dev", "test", "test"), strict=True)
    ]
    return write(tmp_path / "labels.json", records)


def test_a_split_is_measured_alone(tmp_path, labels):
    run = predict(tmp_path / "run", "a", "b")
    write(run / "prediction.txt", "a,0.1\nb,0.9\nc,0.9\nd,0.1")
    write(run / "prediction.json", dict.fromkeys("abcd", ()))
    found = [evaluate(run, labels, None, split=split)["auc"] for split in ("val", "test", None)]
    assert found == [1, 0, 0.5]
    with pytest.raises(UsageError, match="no split 'train': it has dev, test"):
        evaluate(run, labels, None, split="train")
    with pytest.raises(UsageError, match="cover different splits"):
        compare({"all": run, "some": predict(tmp_path / "some", "a", "b")}, labels, None)


def test_runs_stand_side_by_side(tmp_path, labels, monkeypatch):
    monkeypatch.chdir(tmp_path)
    predict(tmp_path / "bad", "b", "a"), predict(tmp_path / "good", "a", "b")
    command = "evaluate bad good --labels labels.json --split val --by modality"
    heading, auc, *rest = CliRunner().invoke(cli.app, command).stdout.splitlines()
    assert heading.split()[:2] == ["bad", "good"] and {"bad", "good"} < set(rest)
    assert auc.split() == ["auc", "0.0000", "1.0000", "+1.0000"]
    found = json.loads(CliRunner().invoke(cli.app, f"{command} --json").stdout)
    assert found["runs"]["bad"]["auc"] == 0
    assert found["differences"]["good"]["accuracy"] == {"difference": 1, "low": 1, "high": 1}
