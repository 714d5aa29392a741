import numpy as np
import pytest

from erf_tfd.media.blocks import Block, join
from erf_tfd.media.stills import without_stills


@pytest.mark.parametrize(
    ("levels", "present"),
    [
        ([10, 20, 20, 20, 30], [1, 1, 1, 1, 1]),
        ([10, 20, 22, 20, 20, 20, 30, 30], [1, 0, 0, 0, 0, 0, 1, 1]),
        ([0] * 4 + [255] * 4, [0] * 8),
    ],
)
def test_only_a_long_run_of_one_picture_is_left_out_and_all_of_it(levels, present):
    frames = np.zeros((len(levels), 1, 8, 8, 3), np.uint8)
    frames[..., 4:, 4:, 0] = np.reshape(levels, (-1, 1, 1, 1))
    found = join(without_stills((Block(frame, np.ones(1, bool)) for frame in frames), 3))
    assert found.present.tolist() == present
    np.testing.assert_array_equal(found.values, frames[:, 0])
