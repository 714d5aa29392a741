from itertools import count

import pytest

from erf_tfd.runtime.parallel import read_ahead


def test_reading_ahead_gives_every_item_before_an_error():
    def items():
        yield from (0, None, 2)
        raise ValueError

    assert list(read_ahead(iter("abc"), 2)) == ["a", "b", "c"]
    ahead = read_ahead(items(), 4)
    assert [next(ahead) for _ in range(3)] == [0, None, 2]
    with pytest.raises(ValueError):
        next(ahead)


def test_reading_ahead_is_bounded_and_over_once_it_is_closed():
    ahead = read_ahead(numbers := count(), 3)
    next(ahead)
    ahead.close()
    assert next(numbers) == 4
