import numpy as np
import pytest

from erf_tfd.segments.edges import against_flanks, between_edges, rescore, snap_to_edges, visible
from erf_tfd.settings.segments import RefinementSettings

USUAL = RefinementSettings()


def test_an_end_moves_to_its_place_within_a_step():
    edges = np.zeros(40)
    edges[[10, 11, 30]] = 0.75, 0.25, 1.0  # What training asks for, of a segment from 10.25 to 30.
    snapped = snap_to_edges(np.array([[0.9, 8.6, 31.2], [0.5, 17.3, 22.8]]), edges, USUAL)
    np.testing.assert_allclose(snapped, [[0.9, 10.25, 30], [0.5, 17.3, 22.8]], atol=0.04)


@pytest.mark.parametrize("on_grid", [False, True])
def test_ends_at_edges_beat_ends_at_the_clips_border_and_those_beat_none(on_grid):
    edges = np.full(40, 0.001)
    edges[[10, 30]] = 0.9
    proposals = np.array([[0.5, 10, 30], [0.5, 10, 40], [0.5, 10, 20]])
    first, second, third = rescore(proposals, edges, visible(np.ones(40, bool), 2), on_grid, USUAL)[
        :, 0
    ]
    assert first > second > third


def test_a_codecs_padding_is_too_near_the_end_to_be_an_edge():
    seen = visible(np.ones(20, bool), 4)
    assert np.flatnonzero(seen).tolist() == list(range(4, 17))
    padding, longer = rescore(
        np.array([[0.9, 17, 20], [0.9, 9, 20]]), np.ones(20), seen, False, USUAL
    )
    assert padding[0] == 0 < longer[0]


def test_two_clicks_propose_the_stretch_between_them_if_it_has_a_segments_length():
    edges = np.zeros(400)
    edges[[20, 50, 390]] = 0.9
    [(score, *span)] = between_edges(edges, np.full(400, 0.1), 2, USUAL)
    assert span == [20, 50] and 0.2 < score < 0.3


def test_a_whole_run_of_high_scores_beats_its_fragment():
    scores = np.where((np.arange(60) >= 10) & (np.arange(60) < 40), 0.9, 0.0)
    whole, fragment = against_flanks(np.array([[0.8, 10, 40], [0.9, 10, 25]]), scores, 1, USUAL)[
        :, 0
    ]
    assert whole > 0.79 > fragment
