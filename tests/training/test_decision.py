import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from upath import UPath

from erf_tfd.datasets.labels import Label
from erf_tfd.model.checkpoint import SHIPPED_MODEL, read_model, save_model
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.verdict import Decision
from erf_tfd.settings.schema import load_preset
from erf_tfd.training import start
from erf_tfd.training.decision import fit_decision, fit_regression

SETTINGS = load_preset("base")


def clip(score, *spans, seconds=4):
    scores = np.full(25 * seconds, score if spans == ((0, 4),) else 0.1)
    evidence = Evidence(scores, np.array([[score, 1, 2]]), score)
    return Findings({"audio": evidence}, scores), Label(file="a", audio_fake_segments=spans)


def flagged(decision, clips):
    found = [
        decision.probabilities("audio", findings.evidence["audio"], SETTINGS.segments)[0]
        for findings, _ in clips
    ]
    return np.array(found) > decision.threshold


def test_the_threshold_flags_the_chosen_share_of_genuine_clips():
    genuine = [clip(score) for score in np.linspace(0.01, 0.8, 199)]
    fakes = [clip(score, (1, 2)) for score in np.linspace(0.4, 0.99, 50)]
    decision = fit_decision(*zip(*genuine, *fakes, strict=True), SETTINGS, Decision())
    assert flagged(decision, genuine).sum() == 3
    assert flagged(decision, fakes).mean() == pytest.approx(0.35, abs=0.02)


def test_a_models_floor_reaches_no_other_training(detector, tmp_path):
    floored = read_model(SHIPPED_MODEL, lambda s: s.changed({"training": {"least_threshold": 0.9}}))
    save_model(floored, UPath(tmp_path))
    clips = [*(clip(0.05) for _ in range(200)), *(clip(0.9, (1, 2)) for _ in range(50))]
    tuned = start.from_folder(UPath(tmp_path), None).settings
    asked = SETTINGS.changed({"training": {"least_threshold": 0.8}})
    for settings, threshold in ((SETTINGS, 0.5), (tuned, 0.5), (asked, 0.8)):
        decision = fit_decision(*zip(*clips, strict=True), settings, detector.model.decision)
        assert decision.threshold == threshold


def test_long_clips_get_the_probabilities_that_were_fitted():
    """With as many fakes as genuine clips, a logistic regression's mean probability is a half."""
    genuine = [clip(score, seconds=600) for score in np.linspace(0.1, 0.7, 40)]
    fakes = [clip(score, (1, 2), seconds=600) for score in np.linspace(0.4, 0.9, 40)]
    decision = fit_decision(*zip(*genuine, *fakes, strict=True), SETTINGS, Decision())
    streams = [findings.evidence["audio"] for findings, _ in genuine + fakes]
    found = [decision.probabilities("audio", own, SETTINGS.segments)[0] for own in streams]
    assert np.mean(found) == pytest.approx(0.5, abs=1e-3)


def test_the_fit_is_scikit_learns_and_drops_a_sign_that_points_backwards():
    rng, names = np.random.default_rng(0), ("proposal", "edge", "run")
    inputs = rng.normal(size=(300, 3))
    is_fake = inputs @ [2, 1, -1] + rng.logistic(size=300) > 1
    signs = [dict(zip(names, row, strict=True)) for row in inputs]
    fitted = fit_regression(signs, is_fake, names, {})
    oracle = LogisticRegression(class_weight="balanced", tol=1e-8).fit(inputs[:, :2], is_fake)
    expected = dict(zip(names, oracle.coef_[0], strict=False))
    assert fitted.weights == pytest.approx(expected, abs=1e-3)
    assert fitted.bias == pytest.approx(oracle.intercept_[0], abs=1e-3)
    assert fit_regression(signs, is_fake, ["run"], {}) is None


def test_a_handful_of_wholly_fake_clips_is_still_told_from_genuine_ones():
    clips = [clip(0.1), clip(0.2), *(clip(score, (0, 4)) for score in (0.7, 0.8, 0.9))]
    decision = fit_decision(*zip(*clips, strict=True), SETTINGS, Decision())
    assert flagged(decision, clips).tolist() == [False, False, True, True, True]


def test_what_the_clips_cannot_fit_is_kept(detector):
    former, clips = detector.model.decision, [clip(0.1), clip(0.9, (1, 2))]
    decision = fit_decision(*zip(*clips, strict=True), SETTINGS, former)
    assert decision.trees == former.trees
    assert decision.regressions["visual"] == former.regressions["visual"]
    assert decision.regressions["audio"] != former.regressions["audio"]


@pytest.mark.parametrize("n_fakes", [0, 50, 1000])
def test_the_decision_carries_the_share_of_forgeries_that_it_catches(n_fakes):
    genuine = [clip(score) for score in np.linspace(0.01, 0.8, 199)]
    fakes = [clip(score, (1, 2)) for score in np.linspace(0.4, 0.99, n_fakes)]
    former = Decision(fake_probabilities=(0.9,))
    decision = fit_decision(*zip(*genuine, *fakes, strict=True), SETTINGS, former)
    assert len(kept := np.array(decision.fake_probabilities)) == min(n_fakes, 200)
    if n_fakes:
        caught = flagged(decision, fakes).mean()
        assert (kept > decision.threshold).mean() == pytest.approx(caught, abs=0.005)
