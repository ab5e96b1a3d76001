import pytest

from omnispool_worker.families.base import Span
from omnispool_worker.preflight.timestamps import are_well_timed

FIRST, SECOND = "The river runs past the mill.", "An orange fell from the table."


@pytest.mark.parametrize(
    ("timed", "verdict"),
    [
        ([Span(0, 4, FIRST), Span(4, 8.6, SECOND)], True),
        ([Span(0, 4, FIRST)], False),
        ([Span(0, 9, "The the the the the the the the")], False),
        ([Span(0, 0.2, FIRST), Span(0.2, 0.4, SECOND)], False),
        ([Span(0, None, f"{FIRST} {SECOND}")], False),
        ([], False),
    ],
    ids=["right", "stops early", "loops", "times of no meaning", "no closing time", "nothing"],
)
def test_times_are_trusted_only_if_they_fit_and_cost_no_words(timed, verdict):
    assert are_well_timed(timed, [Span(0, None, f"{FIRST} {SECOND}")], 9) == verdict
