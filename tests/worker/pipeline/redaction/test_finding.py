"""What is found in a text. Each case marks what must be hidden with angled quotation marks."""

import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omnispool.schemas.results import Segment
from omnispool_worker.pipeline.redaction.emails import find_emails
from omnispool_worker.pipeline.redaction.masking import joined_texts, mask
from omnispool_worker.pipeline.redaction.names import find_names, find_places, introduced_names
from omnispool_worker.pipeline.redaction.number_words import can_spell, number_words
from omnispool_worker.pipeline.redaction.numbers import find_numbers

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def check(marked, kind, find):
    segments = [Segment(start=0, end=1, text=re.sub("[‹›]", "", marked))]
    (joined,) = joined_texts(segments)
    mask(segments, joined.findings(find(joined.text), kind))
    assert segments[0].text == re.sub("‹.*?›", f"[{kind.upper()}]", marked)


def check_numbers(marked, language="en"):
    check(marked, "number", lambda text: find_numbers(text, number_words(frozenset({language}))))


@pytest.mark.parametrize(
    "marked",
    [
        "Call ‹715-139-0787›.",
        "Call (‹715) 139 0787› today",
        "It is ‹4111 1111 1111 1111›, I think",
        "My PIN is ‹1, 2, 3, 4›.",
        "‹seven one five, one three nine. Zero seven eight seven›.",
        "‹4 1 one one nineteen 11›",
        "‹twenty twenty-four›",
        "in ‹nineteen eighty four›",
        "‹two thousand› and ‹five› dollars",
        "‹fifteen hundred›",
        "‹oh seven double four› is it",
        "‹triple five two›",
        "‹one two›, uh, ‹three four›",
        "‹715›. Okay. ‹139›",
        "‹415›. Got it. ‹555›. Sure, go ahead. ‹0199›",
        "‹seven one to nine›",
        "‹ONE TWO THREE FOUR›",
        "AB‹12C34›",
        "$‹1,250.00›",
        "‹１２３４› and so ‹٠١٢٣›",
        "one hundred and thirty five dollars",
        "two hundred and five",
        "a hundred and twenty-one",
        "It costs $135.",
        "twenty one, or 22 or 23",
        "twenty one two",
        "between 20 and 30",
        "someone, anyone, no one, often",
        "Oh, oh, oh, oh!",
        "from 9:30 a.m. to 5 p.m.",
    ],
)
def test_four_digits_in_a_row_are_a_number_however_they_are_said(marked):
    check_numbers(marked)


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("de", "Die Nummer ist ‹null eins sieben zwo›."),
        ("de", "‹einundzwanzig dreiundvierzig›"),
        ("de", "im Jahr ‹zweitausendvierundzwanzig›"),
        ("de", "Einhundertfünf Euro, keine mehr"),
        ("es", "Es el ‹seis cero nueve, veintidós›"),
        ("es", "Son treinta y cinco euros"),
        ("fr", "C'est le ‹zéro six quatre-vingt-douze›"),
        ("fr", "Il a quatre-vingt-douze ans"),
        ("it", "‹tre quattro sette uno›"),
        ("ru", "номер ‹восемь девять один шесть›"),
        ("zh", "我的电话是‹幺三八零零一›。"),
        ("zh", "我们一起去"),
        ("ja", "番号は‹ゼロ九ゼロ一二›です"),
        ("ja", "‹いち に さん よん›"),
        ("ja", "田中さんにご連絡"),
        ("ar", "‹واحد اثنين ثلاثة أربعة›"),
        ("hi", "‹पांच छह पांच आठ›"),
        ("ko", "번호는 ‹공일공 일이삼사›입니다"),
        ("hi", "मेरा नंबर ‹नौ आठ सात छह› है"),
    ],
)
def test_numbers_are_spelt_in_other_languages_too(language, marked):
    check_numbers(marked, language)


def test_a_language_without_rules_is_not_taken_for_english():
    assert [can_spell(code) for code in ("en", "de", "no", "haw", "ln")] == [True] * 3 + [False] * 2


@given(
    st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=4, max_size=20),
    st.sampled_from([" ", ", ", "-", ". ", " - "]),
)
def test_any_mixture_of_figures_and_words_is_hidden_whole(digits, between):
    said = between.join(DIGITS[digit] if is_spelt else str(digit) for digit, is_spelt in digits)
    check_numbers(f"Note ‹{said}› down.")


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "Write to ‹ann.lee+bank@mail.example.org›."),
        ("en", "It is ‹ann dot lee at example dot com›, thanks"),
        ("en", "My email is ‹Ann Lee at gmail.com›."),
        ("en", "That's ‹a n n 4 2 at hotmail›."),
        ("en", "It's ‹ann underscore lee at my bank dot co dot uk›"),
        ("en", "It is ‹jane at acme dot ai›"),
        ("en", "See you at home. Come at 5."),
        ("en", "Find us online at example.com"),
        ("de", "Sie lautet ‹anna punkt lee at beispiel punkt de›."),
        ("es", "Mi correo es ‹ana arroba ejemplo punto es›"),
    ],
)
def test_an_email_address_is_found_written_or_spoken(language, marked):
    check(marked, "email", lambda text: find_emails(text, frozenset({language})))


@pytest.mark.parametrize(
    ("found", "marked"),
    [
        (["Ann Lee"], "‹Ann Lee› here. Thanks, ‹ann›. Is it Mrs. ‹LEE›'s? Annual fee."),
        (["Ann", "Bo"], "‹Ann›, ‹Bo›, and ‹Ann-Bo›"),
        (["O'Neil"], "‹O’Neil› called"),
        (["Will"], "‹Will› said that he will call"),
        (["Patricia", "Don"], "‹Patricia›'ll call d'‹Patricia›, but I don't know"),
        (["张伟", "김민수", "राम"], "我叫‹张伟›。‹김민수›입니다. मेरा नाम ‹राम› है"),
        (["John"], "我叫‹John›。"),
        (["mark davis"], "Hello, it's ‹mark davis›. Please mark it."),
        (["Wei He"], "I am ‹Wei He›. He is not."),
        ([], "Hi, my name is ‹bill›. Pay the bill."),
        ([], "Ask Mr. ‹Do›. Do it."),
        (["Hi Ann"], "Hi ‹Ann›, hi"),
        ([], "My name is ‹Summer Day›. Yes, ‹Summer›."),
        ([], "my name is ‹rose› and I lost it"),
        ([], "My name is not on it."),
        ([], "That is ‹G-A-R-C-I-A›, or ‹l, e, e›."),
        ([], "At 11 a.m. I, I, I have it."),
    ],
)
def test_a_name_that_was_found_once_is_hidden_everywhere(found, marked):
    check(marked, "name", lambda text: find_names(text, [*found, *introduced_names(text)]))


def test_a_place_is_hidden_only_as_a_whole():
    marked = "From ‹New York› to the ‹US›. A new card for us, in ‹new york›. 在‹北京›市, d'‹Arles›"
    check(marked, "place", lambda text: find_places(text, ["New York", "US", "北京", "Arles"]))


def test_the_machines_own_language_does_not_stand_in_for_one_without_rules():
    code = f"from {can_spell.__module__} import can_spell as c; print(c('de'), c('en'), c('ln'))"
    german = os.environ | {"LC_ALL": "de_DE.UTF-8"}
    assert subprocess.check_output([sys.executable, "-c", code], env=german) == b"True True False\n"
