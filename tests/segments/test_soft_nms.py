import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from erf_tfd.segments.soft_nms import soft_nms
from erf_tfd.settings.segments import SoftNmsSettings

PAPER = SoftNmsSettings(alpha=0.7234, t1=0.1968, t2=0.4123)


def slow_soft_nms(rows, n_kept):
    kept = []
    while rows and len(kept) < n_kept:
        best = max(rows, key=lambda row: row[0])
        rows.remove(best)
        kept.append(best)
        for row in rows:
            shared = max(0, min(row[2], best[2]) - max(row[1], best[1]))
            iou = shared / (max(row[2], best[2]) - min(row[1], best[1]))
            if iou > 0.1968 + (0.4123 - 0.1968) * (best[2] - best[1]):
                row[0] *= math.exp(-(iou**2) / 0.7234)
    return kept


@given(st.integers(0, 10**6), st.integers(0, 60), st.integers(1, 70))
def test_it_agrees_with_the_obvious_loop(seed, n_proposals, n_kept):
    proposals = np.random.default_rng(seed).random((n_proposals, 3)) * [1, 4, 4]
    proposals[:, 2] += proposals[:, 1]
    expected = np.reshape(slow_soft_nms(proposals.tolist(), n_kept), (-1, 3))
    np.testing.assert_allclose(soft_nms(proposals, PAPER, n_kept), expected)


def test_long_segments_suppress_only_under_a_length_cap():
    twins = np.array([[0.9, 0, 10], [0.8, 0, 9.9]])
    assert soft_nms(twins, PAPER, 2)[1, 0] == 0.8
    assert soft_nms(twins, PAPER.model_copy(update={"length_cap_seconds": 1}), 2)[1, 0] < 0.25
