from dataclasses import replace

import numpy as np
import pytest

from erf_tfd.result import Result, Segment
from erf_tfd.segments.ensemble import combine_results, combine_thresholds, fuse_proposals
from tests.outcomes import make_result


def said(probability, *spans):
    return replace(make_result(probability, spans), audio_probability=probability)


def test_the_odds_are_averaged_and_judged_by_the_averaged_threshold():
    sure, doubtful = said(0.9, ("audio", 0.4, 0.8)), said(0.2)
    found = combine_results([sure, doubtful], [0.5, 0.5])
    assert found.fake_probability == pytest.approx(0.6)  # Odds of 9 and 1/4 give 3/2.
    assert (found.verdict, found.segments, found.visual_probability) == (
        "fake",
        sure.segments,
        None,
    )
    assert found.frame_scores.audio[[0, 12]] == pytest.approx([0.1, 0.5])

    assert combine_thresholds([0.5, 0.9]) == pytest.approx(0.75)
    found = combine_results([sure, doubtful], [0.5, 0.9])
    assert found.fake_probability == pytest.approx(0.6)
    assert (found.verdict, found.segments, found.candidates) == ("real", (), sure.segments)


def test_a_model_with_no_evidence_has_no_vote():
    assert combine_results([Result(), Result()], [0.5, 0.5]).verdict == "unknown"
    found = combine_results([Result(), said(0.6, ("audio", 0, 1))], [0.9, 0.5])
    assert found.verdict == "fake" and found.fake_probability > combine_thresholds([0.9, 0.5])


def test_a_stretch_that_both_flag_is_listed_once_for_each_track():
    better, other_track = Segment("audio", 0.5, 1.1, 0.95), Segment("audio", 0.5, 1.1, 0.6, 2)
    members = [said(0.9, ("audio", 0.4, 1.0)), replace(said(0.9), segments=(better, other_track))]
    assert combine_results(members, [0.5, 0.5]).segments == (better, other_track)


def test_proposals_that_agree_are_fused_and_outrank_a_lone_one():
    first = np.array([[0.9, 5, 6], [0.6, 1, 2], [0.4, 1, 2]])  # Sound and picture at once.
    second = np.array([[0.6, 1.2, 2.2], [0.4, 1, 2]])
    expected = np.array([[0.6, 1.1, 2.1], [0.45, 5, 6], [0.4, 1, 2]])
    assert fuse_proposals([first, second]) == pytest.approx(expected)
    assert fuse_proposals([first, first]) == pytest.approx(first)
