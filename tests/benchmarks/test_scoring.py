"""The benchmarks' scores count a wrong word, and not another way to write the right one."""

import pytest

from benchmarks.accuracy.numbers import is_heard, is_written
from benchmarks.accuracy.scoring import error_rate, join_digits

CODE = ("06812", "It is zero six eight one two, thanks.")
AMOUNT = ("5463", "It was five thousand four hundred and sixty-three dollars.")


@pytest.mark.parametrize(
    ("number", "text", "heard", "written"),
    [
        (CODE, "It is 06812, thanks.", True, True),
        (CODE, "It is 068-12, thanks.", True, True),
        (CODE, CODE[1], True, False),
        (CODE, "It is zero 6812, thanks.", True, False),
        (CODE, "It is 6812, thanks.", False, False),
        (CODE, "It is 06812 two, thanks.", False, False),
        (AMOUNT, "It was $5,463.", True, True),
        (AMOUNT, AMOUNT[1], True, False),
        (AMOUNT, "It was $54.63.", True, False),
        (AMOUNT, "It was $5,400 and 63.", False, False),
    ],
)
def test_a_number_must_have_exactly_its_digits(number, text, heard, written):
    digits, said = number
    assert (is_heard(digits, text), is_written(digits, said, text)) == (heard, written)


@pytest.mark.parametrize(
    ("language", "reference", "transcript", "percent"),
    [
        ("de", "der damm 1963", "Der Damm, neunzehnhundertdreiundsechzig.", 0),
        ("fr", "dix-sept à cent pour cent", "17 à 100 %", 0),
        ("es", "dos carreras oravec 2002", "2 carreras (Oravec, dos mil dos)", 0),
        ("es", "una carrera", "un carrera", 50),
        ("es", "él participó", "el participó", 50),
        ("pl", "dwa koty", "2 koty", 0),
        ("zh", "净空 15 米", "净空16米。", 20),
    ],
)
def test_only_other_speech_counts_as_an_error(language, reference, transcript, percent):
    assert error_rate([reference], [transcript], language) == pytest.approx(percent)


def test_groups_of_digits_become_one_word():
    assert join_digits("Call 415-555-0182 at 9:30 for $1.50") == "Call 4155550182 at 930 for $1.50"
