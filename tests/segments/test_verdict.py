import numpy as np
import pytest

from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.verdict import CLIP_SECONDS, Calibration


def probability(n_clips, starts, n_missing_frames=0):
    scores = np.zeros(round(n_clips * CLIP_SECONDS * 25) + n_missing_frames)
    scores[:n_missing_frames] = np.nan
    proposals = np.array([[0.9, start, start + 0.5] for start in starts])
    return Calibration().probability(Evidence(scores, proposals, 0.9))


def test_one_sign_counts_for_less_in_a_long_stream():
    assert probability(0.5, [1]) == probability(1, [1]) == pytest.approx(0.9)
    assert probability(81, [1]) == pytest.approx(0.5)


def test_signs_all_through_a_long_stream_count_in_full():
    assert probability(9, range(0, 54, 6)) == pytest.approx(0.9)


def test_neither_a_gap_nor_a_rival_proposal_changes_the_chances():
    assert probability(81, [1, 1.1, 1.2], n_missing_frames=5000) == pytest.approx(0.5)
