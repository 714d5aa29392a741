import numpy as np
import pytest

from erf_tfd.segments.edges import rescore, snap_to_edges


def test_an_end_moves_to_its_place_within_a_step():
    edges = np.zeros(40)
    edges[[10, 11, 30]] = 0.75, 0.25, 1.0  # What training asks for, of a segment from 10.25 to 30.
    snapped = snap_to_edges(np.array([[0.9, 8.6, 31.2], [0.5, 17.3, 22.8]]), edges)
    np.testing.assert_allclose(snapped, [[0.9, 10.25, 30], [0.5, 17.3, 22.8]], atol=0.04)


@pytest.mark.parametrize("on_grid", [False, True])
def test_ends_at_edges_beat_ends_at_the_clips_border_and_those_beat_none(on_grid):
    edges = np.full(40, 0.001)
    edges[[10, 30]] = 0.9
    proposals = np.array([[0.5, 10, 30], [0.5, 10, 40], [0.5, 10, 20]])
    first, second, third = rescore(proposals, edges, np.ones(40, bool), on_grid)[:, 0]
    assert first > second > third
