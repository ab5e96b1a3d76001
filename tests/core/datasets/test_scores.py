import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omnispool.datasets.scores import Errors, count_errors, normalise

TEXTS = st.lists(st.sampled_from(["a", "The", "cat,", "don’t", "语", "–", "12"])).map(" ".join)


def test_the_stated_normalisation():
    assert normalise(" ‘Don’t’ – Ｇo,\nwell-known हिंदी $12! ") == "don't go well known हिंदी 12"


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=5))
def test_the_rates_are_jiwers(pairs):
    errors = sum((count_errors(*pair) for pair in pairs), Errors())
    sides = [[normalise(text) for text in side] for side in zip(*pairs, strict=True)]
    assert (errors.wer, errors.cer) == pytest.approx((jiwer.wer(*sides), jiwer.cer(*sides)))


def test_a_long_text_is_scored_too_and_a_missing_reference_is_not():
    assert count_errors("one two " * 5000, "one too " * 5000).wer == 0.5
    assert count_errors(None, "one").as_scores() is None
