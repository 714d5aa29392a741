import numpy as np
import pytest

from erf_tfd.core.features import Features
from erf_tfd.outputs.submission import Prediction
from erf_tfd.result import Segment
from erf_tfd.segments import erf
from erf_tfd.segments.aggregate import Findings, aggregate
from erf_tfd.segments.evidence import Evidence, stitch
from erf_tfd.segments.verdict import Decision
from erf_tfd.settings.schema import load_preset
from erf_tfd.training.decision import fit_tree

TREE = load_preset("base").segments
RULE = TREE.model_copy(update={"erf": "rule"})
WHOLE_IF_HIGH = erf.Tree(
    probability=0.1,
    statistic="mean",
    threshold=0.7,
    below=erf.Tree(probability=0.01),
    above=erf.Tree(probability=0.9),
)


def judge(settings, frame_score=0.1, n_frames=100, **proposals):
    scores = np.full(n_frames, frame_score)
    evidence = {
        m: Evidence(scores, np.array(rows, float), rows[0][0]) for m, rows in proposals.items()
    }
    video = {
        m: Features(np.empty((0, 1)), np.ones(n_frames * (m in proposals), bool), n_frames / 25)
        for m in ("audio", "visual")
    }
    return aggregate(
        video,
        Findings(evidence, scores),
        settings,
        Decision(trees=dict.fromkeys(evidence, WHOLE_IF_HIGH)),
    )


def test_a_stream_that_is_not_flagged_keeps_its_best_stretch_apart_from_the_segments():
    result = judge(TREE, audio=[[0.2, 1.0, 2.0], [0.1, 3.0, 3.5]], visual=[[0.9, 0.5, 1.0]])
    assert result.segments == (Segment("visual", 0.5, 1.0, 0.9),)
    assert result.candidates == (Segment("audio", 1.0, 2.0, 0.2),)


def test_overlapping_sound_and_picture_segments_both_stay():
    result = judge(TREE, audio=[[0.9, 1.0, 2.0], [0.7, 1.1, 2.0]], visual=[[0.8, 1.04, 2.0]])
    assert result.segments == (Segment("audio", 1.0, 2.0, 0.9), Segment("visual", 1.04, 2.0, 0.8))
    assert result.proposals[:2].tolist() == [[0.9, 1.0, 2.0], [0.8, 1.04, 2.0]]
    # AV-Deepfake1M and LAV-DF list that span once, so the second would be a false positive.
    best, second, *_ = Prediction.of(result, "av1m").proposals
    assert best.tolist() == [0.9, 1.0, 2.0] and second[0] < 0.3


def test_one_forged_stream_makes_a_video_fake():
    result = judge(TREE, audio=[[0.01, 1.0, 2.0]], visual=[[0.9, 2.0, 3.0]])
    assert (result.verdict, result.segments) == ("fake", (Segment("visual", 2, 3, 0.9),))
    assert result.fake_probability == result.visual_probability > 0.9 > result.audio_probability


def test_of_two_segments_that_share_an_edge_the_better_is_shown():
    result = judge(TREE, visual=[[0.9, 1.0, 2.0], [0.6, 2.0, 3.0], [0.55, 0.2, 0.96]])
    assert [segment.end_seconds for segment in result.segments] == [0.96, 2.0]


def test_the_rule_gives_a_real_video_its_proposal_under_ddl_av_alone():
    result = judge(RULE, audio=[[0.5, 1.0, 2.0]])
    assert (result.verdict, result.segments) == ("real", ())
    assert Prediction.of(result, "ddl-av").proposals.tolist() == [[0.95, 0, 4], [0.5, 1, 2]]
    assert Prediction.of(result, "av1m").proposals.tolist() == [[0.5, 1, 2]]


def test_the_rule_gives_a_fake_video_a_weaker_proposal_that_no_person_sees():
    result = judge(RULE, audio=[[0.6, 1.0, 2.0]])
    assert (result.verdict, result.segments) == ("fake", (Segment("audio", 1, 2, 0.6),))
    assert result.proposals.tolist() == [[0.6, 1, 2], [0.55, 0, 4]]


def test_the_tree_finds_a_whole_fake_that_has_no_confident_segment():
    result = judge(TREE, frame_score=0.999, visual=[[0.2, 1.0, 2.0]])
    whole = result.fully_fake_probability
    assert (result.verdict, whole) == ("fake", pytest.approx(0.9 * result.fake_probability))
    assert result.segments == (Segment("visual", 0, 4, whole),)
    assert (result.audio_probability, result.notes) == (None, ("no sound",))


def test_a_long_video_keeps_every_segment():
    result = judge(TREE, n_frames=10_000, audio=[[0.9, t, t + 0.5] for t in range(300)])
    assert len(result.segments) == 300
    assert (result.proposals[:, 0] == 0.9).sum() == 300


def test_no_evidence_is_no_verdict():
    result = judge(TREE)
    assert (result.verdict, result.fake_probability) == ("unknown", None)
    prediction = Prediction.of(result, "ddl-av")
    assert (prediction.probability, prediction.proposals[:, 0].tolist()) == (0.5, [0])


def test_a_segment_across_windows_comes_out_once_and_whole():
    scores = np.full(1000, 0.05)
    scores[300:800] = 0.9
    scores[500:510] = 0.1  # A pause.
    halves = [
        Evidence(scores[:500], np.array([[0.7, 12.0, 21.0], [0.6, 2.0, 3.0]])),
        Evidence(scores[500:], np.array([[0.8, 19.0, 32.0]])),
    ]
    proposals = stitch(halves, [range(564), range(436, 1000)], TREE.stitching).proposals
    assert proposals[proposals[:, 0] > 0.5, 1:].tolist() == [[12, 32], [2, 3]]


def test_segments_that_one_window_saw_whole_stay_apart():
    scores = np.full(1000, 0.05)
    scores[50:100] = scores[115:165] = 0.9
    found = [[0.9, 2.0, 4.0], [0.8, 4.6, 6.6]]
    halves = [Evidence(scores[:500], np.array(found)), Evidence(scores[500:], np.empty((0, 3)))]
    assert (
        stitch(halves, [range(564), range(436, 1000)], TREE.stitching).proposals.tolist() == found
    )


def test_a_stored_tree_decides_as_the_fitted_one():
    inputs = np.random.default_rng(0).integers(5, size=(300, len(erf.STATISTICS))) / 4
    wholly_fake = (inputs[:, 0] > 0.6) & (inputs[:, 4] > 0.3)
    rows = [dict(zip(erf.STATISTICS, row, strict=True)) for row in inputs]
    tree = erf.Tree.model_validate_json(fit_tree(rows, wholly_fake.tolist()).model_dump_json())
    assert [tree.wholly_fake(row) for row in rows] == pytest.approx(wholly_fake * 1.0, abs=0.02)
