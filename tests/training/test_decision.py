import numpy as np
import pytest

from erf_tfd.datasets.labels import Label
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.verdict import Decision
from erf_tfd.settings import load_preset
from erf_tfd.training.decision import fit_decision

BASE = load_preset("base")
SETTINGS = BASE.changed({"training": {"least_threshold": 0.5}})


def clip(score, *spans):
    """Four seconds of sound."""
    scores = np.full(100, score if spans == ((0, 4),) else 0.1)
    evidence = Evidence(scores, np.array([[score, 1, 2]]), score)
    return Findings({"audio": evidence}, scores), Label(file="a", audio_fake_segments=spans)


def flagged(decision, clips):
    found = [
        decision.probabilities("audio", findings.evidence["audio"])[0] for findings, _ in clips
    ]
    return np.array(found) > decision.threshold


def test_the_threshold_flags_the_chosen_share_of_genuine_clips():
    genuine = [clip(score) for score in np.linspace(0.01, 0.8, 199)]
    fakes = [clip(score, (1, 2)) for score in np.linspace(0.4, 0.99, 50)]
    decision = fit_decision(*zip(*genuine, *fakes, strict=True), SETTINGS, Decision())
    assert flagged(decision, genuine).sum() == 3
    assert flagged(decision, fakes).mean() == pytest.approx(0.35, abs=0.02)


def test_easy_genuine_clips_do_not_make_base_quick_to_accuse():
    clips = [*(clip(0.05) for _ in range(200)), *(clip(0.9, (1, 2)) for _ in range(50))]
    assert fit_decision(*zip(*clips, strict=True), BASE, Decision()).threshold == 0.9
    assert fit_decision(*zip(*clips[200:], strict=True), BASE, Decision()).threshold == 0.9


def test_a_handful_of_wholly_fake_clips_is_still_told_from_genuine_ones():
    clips = [clip(0.1), clip(0.2), *(clip(score, (0, 4)) for score in (0.7, 0.8, 0.9))]
    decision = fit_decision(*zip(*clips, strict=True), SETTINGS, Decision())
    assert flagged(decision, clips).tolist() == [False, False, True, True, True]


def test_what_the_clips_cannot_fit_is_kept(detector):
    former, clips = detector.model.decision, [clip(0.1), clip(0.9, (1, 2))]
    decision = fit_decision(*zip(*clips, strict=True), SETTINGS, former)
    assert decision.tree == former.tree
    assert decision.calibrations["visual"] == former.calibrations["visual"]
    assert decision.calibrations["audio"] != former.calibrations["audio"]
