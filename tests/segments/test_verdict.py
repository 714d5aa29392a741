import numpy as np
import pytest

from erf_tfd.segments.erf import Tree
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.verdict import Decision, Regression
from erf_tfd.settings.schema import load_preset

SETTINGS = load_preset("base").segments


def judge(evidence):
    return Decision().probabilities("audio", evidence, SETTINGS)[0]


def probability(n_clips, starts, n_missing_frames=0):
    scores = np.zeros(round(n_clips * SETTINGS.signs.clip_seconds * 25) + n_missing_frames)
    scores[:n_missing_frames] = np.nan
    proposals = np.array([[0.9, start, start + 0.5] for start in starts])
    proposals[:, 0] = 0.75  # Its logit counts twice: odds of 9.
    return judge(Evidence(scores, proposals))


def test_one_sign_counts_for_less_in_a_long_stream():
    assert probability(0.5, [1]) == probability(1, [1]) == pytest.approx(0.9, abs=1e-3)
    assert probability(81, [1]) == pytest.approx(0.5, abs=1e-3)


def test_signs_all_through_a_long_stream_count_in_full():
    assert probability(9, range(0, 54, 6)) == pytest.approx(0.9, abs=1e-3)


def test_neither_a_gap_nor_a_rival_proposal_changes_the_chances():
    assert probability(81, [1, 1.1, 1.2], n_missing_frames=5000) == pytest.approx(0.5, abs=1e-3)


def test_weak_proposals_all_through_do_not_make_a_lone_click_count_in_full():
    weak, scores = np.array([[0.05, t, t + 1] for t in range(0, 3600, 3)]), np.zeros(3600 * 25)
    alone, among = (judge(Evidence(scores, p, 0.99)) for p in (weak[:1], weak))
    assert among == alone < judge(Evidence(scores[:150], weak[:1], 0.99)) - 0.1


@pytest.mark.parametrize("sign", ["proposal", "edge", "frames"])
def test_any_one_sign_is_enough(sign):
    levels = dict.fromkeys(["proposal", "edge", "frames"], 0.01) | {sign: 0.999}
    proposals = np.array([[levels["proposal"], 1, 2]])
    evidence = Evidence(np.full(100, levels["frames"]), proposals, levels["edge"])
    assert judge(evidence) > 0.9


def test_each_modality_weighs_its_own_signs():
    evidence = Evidence(np.full(100, 0.2), np.array([[0.75, 1, 2]]), 0.9)
    audio = Regression(weights={"proposal": 1, "edge": 0.5}, bias=np.log(2))
    decision = Decision(regressions={"audio": audio, "visual": Regression(weights={"run": 2})})
    found = [decision.probabilities(m, evidence, SETTINGS)[0] for m in ("audio", "visual")]
    assert [p / (1 - p) for p in found] == pytest.approx([3 * 3 * 2, 1 / 16])


def test_erfs_tree_accuses_no_video_by_itself():
    evidence = Evidence(np.full(100, 0.01), np.array([[0.01, 1, 2]]), 0.01)
    assert (
        max(
            Decision(trees={"audio": Tree(probability=1)}).probabilities(
                "audio", evidence, SETTINGS
            )
        )
        < 0.05
    )
