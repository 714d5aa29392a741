import numpy as np
import pytest

from erf_tfd.forge.sound import forge_sound, retime
from erf_tfd.sample import speech

SPAN = (2.0, 2.6)
START, END = 32_000, 41_600


@pytest.mark.parametrize(("seed", "edit"), [(0, "insert"), (1, "delete")])
def test_words_are_inserted_and_deleted_within_the_span(seed, edit):
    genuine = speech()
    edited, made = retime(genuine, SPAN, np.random.default_rng(seed))
    assert made == edit
    np.testing.assert_array_equal(edited[:START], genuine[:START])
    resumes = END + len(genuine) - len(edited)
    np.testing.assert_array_equal(edited[END:], genuine[resumes:])
    assert resumes == START if edit == "insert" else resumes > END


def test_a_neural_forgery_follows_its_seed():
    first, other, again = (
        forge_sound(speech(), [SPAN], "codec", np.random.default_rng(seed)) for seed in (0, 1, 0)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_codec_says_the_same_words():
    genuine = speech()
    forged = forge_sound(genuine, [SPAN], "codec", np.random.default_rng(0))
    before, after = (x[START:END].reshape(-1, 320).std(axis=1) for x in (genuine, forged))
    assert np.corrcoef(before, after)[0, 1] > 0.9
    assert np.corrcoef(genuine[START:END], forged[START:END])[0, 1] < 0.99
