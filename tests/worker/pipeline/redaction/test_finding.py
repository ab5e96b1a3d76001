"""What is found in a text. Each case marks what must be hidden with angled quotation marks."""

import os
import re
import subprocess
import sys
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omnispool.schemas.requests import RedactionKind
from omnispool.schemas.results import Segment
from omnispool_worker.helper_models.messages import Entities
from omnispool_worker.pipeline.redaction.findings import find_details
from omnispool_worker.pipeline.redaction.masking import mask
from omnispool_worker.pipeline.redaction.number_words import can_spell

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def check(marked, kind, language="en", names=(), places=()):
    segments = [Segment(start=0, end=1, text=re.sub("[‹›]", "", marked))]
    entities = Entities(list(names), list(places))
    mask(segments, find_details(segments, [kind], frozenset({language}), entities))
    assert segments[0].text == re.sub("‹.*?›", f"[{kind.upper()}]", marked)


def check_numbers(marked, language="en"):
    check(marked, "number", language)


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
        "‹AB12C34›",
        "$‹1,250.00›",
        "‹１２３４› and so ‹٠١٢٣›",
        "one hundred and thirty five dollars",
        "two hundred and five",
        "a hundred and twenty-one",
        "It costs $135.",
        "twenty one, or 22 or 23",
        "twenty one two years ago",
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


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "It starts ‹582›. Let me find a pen for that. ‹94›. Right, I have it, go on. ‹31›"),
        ("en", "First ‹58›, and I will wait while you write. Then ‹9463›."),
        ("en", "And the code on the back? Let me look. It says ‹seven three nine› on mine."),
        ("en", "Turn it over for me. ‹739›."),
        ("en", "Which extension? ‹Seven›. Is that the blue one?"),
        ("en", "When does it expire? ‹March twenty nine›."),
        ("en", "It is valid until the end of ‹May›, I think."),
        ("en", "What is the expiry? ‹9/28›. Your card will come in 5 to 10 working days."),
        ("en", "Your account has $45 in it, and I will call at 9:30, in 20 minutes."),
        ("en", "It is ‹47b as in Bravo 29k as in Kilo 613›. One moment."),
        ("en", "It is ‹eight three, Diaz and Delta five one›."),
        ("en", "Take down ‹QQ 12 34 56 C›. I think so."),
        ("en", "Take down ‹x7k2p›, and after it comes ‹alpha tango four seven lima›."),
        ("en", "Your PIN is ‹for 9-1›. I have that."),
        ("en", "My seat number is ‹4B›."),
        ("en", "The label says ‹Vx, 208-417›. Hmm, or ‹J P 42 Bn›."),
        ("en", "Take 500mg of B12 and play the MP3."),
        ("en", "In ‹2019› we had 12, and now we have 15."),
        ("de", "Und die Prüfziffer? Die ‹73› steht da."),
        ("fr", "Et la date d'expiration ? ‹Mars vingt-neuf›."),
        ("pl", "To będzie ‹582›. Chwileczkę, zapisuję. ‹94›"),
    ],
)
def test_short_numbers_and_ids_are_hidden_by_what_is_said_around_them(language, marked):
    check_numbers(marked, language)


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "It's the ‹14th of March, 1982›. And his? ‹June 3, 79›."),
        ("en", "On the ‹twenty third of june nineteen seventy one› it rained."),
        ("en", "From ‹03/14/1985› to ‹2020-1-5›, or ‹4.7.99›."),
        ("en", "Your date of birth? ‹Oh two, seventeen, eighty eight›. And your PIN? 4471."),
        ("en", "We met in ‹May›, on ‹Sep 3›, and again on the ‹sixteenth›."),
        ("en", "I was born in ‹nineteen eighty four›."),
        ("en", "May I march on for the first time? You may. Call 415-555-0182 about the $1999."),
        ("de", "Ich kam am ‹dritten März 1990› und ging am ‹4. Mai›."),
        ("es", "Nací el ‹catorce de marzo de mil novecientos ochenta y dos›."),
        ("fr", "Le ‹premier août 2003›, il pleuvait."),
        ("ru", "Это было ‹двадцать третьего сентября 2001› года."),
        ("zh", "我是‹1990年5月3日›出生的。"),
        ("ja", "‹2001年9月23日›です"),
    ],
)
def test_a_date_is_hidden_whole(language, marked):
    check(marked, "date", language)


def test_a_date_and_an_id_keep_their_own_labels_when_all_kinds_are_hidden():
    text = "Born 03/14/1985. And the policy number? 47B as in Bravo 29."
    segments = [Segment(start=0, end=1, text=text)]
    found = find_details(
        segments, get_args(RedactionKind), frozenset({"en"}), Entities(["Bravo"], [])
    )
    mask(segments, found)
    assert segments[0].text == "Born [DATE]. And the policy number? [NUMBER]."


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
        ("en", "Mine is ‹ann.leeatexample.org›. Yours is ‹boatgmail.com›."),
        ("en", "And your email? It is ‹annlee example.org›."),
        ("en", "Your email, please. Sure, ‹a, b, Lee, 42 at example.net›."),
        ("en", "Send it to ‹ann at example dot orc›"),
        ("en", "I ordered it from example.com, or www.weather.example.com"),
        ("en", "See you at home. Come at 5."),
        ("en", "Find us online at example.com"),
        ("de", "Sie lautet ‹anna punkt lee at beispiel punkt de›."),
        ("es", "Mi correo es ‹ana arroba ejemplo punto es›"),
    ],
)
def test_an_email_address_is_found_written_or_spoken(language, marked):
    check(marked, "email", language)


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
        ([], "That is ‹V for Victor, A for apple, are for Robert, and for November›."),
        ([], "It's ‹B as in boy›, then ‹O, double L, Y›."),
        ([], "Could you spell it? ‹GARCIA›. Thank you."),
        ([], "How is it spelt? With ‹K, like king›."),
        ([], "Go ahead. ‹Lima, Echo, Echo›."),
        ([], "And your last name? Sure, it's ‹Winter›. Thanks, ‹Winter›."),
        ([], "What was your name again? Sorry, I did not hear."),
        ([], "Thank you for using the BBC. A for effort. Are you for it?"),
        ([], "At 11 a.m. I, I, I have it."),
    ],
)
def test_a_name_that_was_found_once_is_hidden_everywhere(found, marked):
    check(marked, "name", names=found)


def test_a_place_is_hidden_only_as_a_whole():
    marked = "From ‹New York› to the ‹US›. A new card for us, in ‹new york›. 在‹北京›市, d'‹Arles›"
    check(marked, "place", places=["New York", "US", "北京", "Arles"])


def test_the_machines_own_language_does_not_stand_in_for_one_without_rules():
    code = f"from {can_spell.__module__} import can_spell as c; print(c('de'), c('en'), c('ln'))"
    german = os.environ | {"LC_ALL": "de_DE.UTF-8"}
    assert subprocess.check_output([sys.executable, "-c", code], env=german) == b"True True False\n"


def test_an_ordinal_that_counts_nothing_is_a_day():
    check("It came Friday the ‹9th›, or the ‹eleventh›. Take the 9th floor.", "date")
