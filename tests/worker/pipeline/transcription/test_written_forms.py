import random
import re

import pytest
from num2words import num2words

from omnispool.words import split_words
from omnispool_worker.pipeline.redaction.numbers import find_numbers
from omnispool_worker.pipeline.redaction.runs import find_runs
from omnispool_worker.pipeline.redaction.symbols import find_symbols
from omnispool_worker.pipeline.transcription.recognizer import RecognizedWord
from omnispool_worker.pipeline.transcription.written_forms import to_written_forms


def heard(text):
    """Words that take a second each. A "|" is a pause of a second."""
    words, now = [], 0
    for phrase in text.split("|"):
        for word in split_words(phrase):
            words.append(RecognizedWord(word, 0.9, (now, now + 1)))
            now += 1
        now += 1
    return words


def written(text, language="en"):
    return "".join(word.text for word in to_written_forms(heard(text), language))


def digits_of(text):
    return re.sub(r"\D", "", text)


WRITTEN = """
Call four one five, five five five, oh one eight two. > Call 415-555-0182.
It's four one five. Five five five. Oh one eight two. One moment. > It's 415-555-0182. One moment.
It's 415 five five five zero one eight two, two times. > It's 415-555-0182, two times.
Try four one five, five five five, twelve thirty four. > Try 415-555-1234.
Try one eight hundred, five five five, one two one two. > Try 1-800-555-1212.
Try five five five, oh one eight two, twenty four hours a day. > Try 555-0182, 24 hours a day.
Try oh double seven double oh nine triple two five oh. > Try 07700922250.
The order number is one seven zero six, six nine zero seven. > The order number is 1706-6907.
The order number is seven eight six nine-0736. > The order number is 78690736.
The order number is twelve thirty four. > The order number is 1234.
My PIN is one two three four, oh wait. > My PIN is 1234, oh wait.
My code is four, seven, oh, nine. > My code is 4709.
Oh, zero six eight one two, thank you. > Oh, 06812, thank you.
The code is nine one five. |Two two seven is mine. > The code is 915. 227 is mine.
Rooms one oh one, one oh two and double oh seven. > Rooms 101, 102 and 007.
It was twelve hundred and forty seven dollars. > It was $1,247.
It was five thousand, four hundred and sixty-three dollars. > It was $5,463.
Pay "two thousand and nineteen dollars and five cents". > Pay "$2,019.05".
Pay a hundred euros, or 788 dollars, or nine dollars fifty. > Pay €100, or $788, or $9.50.
Pay ten pounds and fifty pence for twenty pounds. > Pay £10.50 for 20 pounds.
Two point five million dollars, or 1.5 billion dollars. > $2.5 million, or $1.5 billion.
Three million men, or two million five hundred thousand. > 3 million men, or 2,500,000.
Up five percent, or one point oh five per cent. > Up 5%, or 1.05%.
Pi is three point one four, not three point twenty five. > Pi is 3.14, not 3.25.
Nineteen eighty four, twenty twenty and two thousand and five. > 1984, 2020 and 2005.
In nineteen ninety, five people left. > In 1990, five people left.
In fourteen ninety two and nineteen oh five. > In 1492 and 1905.
In the nineteen eighties. > In the 1980s.
At ten fifteen, or nine oh five a.m., or five PM. > At 10:15, or 9:05 a.m., or 5 PM.
On May fifth nineteen ninety and the twenty second of June. > On May 5th 1990 and the 22nd of June.
Her twenty-first birthday took twenty seconds. > Her 21st birthday took 20 seconds.
Ten, twenty or thirty of a hundred and five. > 10, 20 or 30 of 105.
Ask mister Lee, Missus Ng or Doctor Ames. > Ask Mr. Lee, Mrs. Ng or Dr. Ames.
"""
LEFT = """
Two three-year-olds and a twenty five-year-old.
One, two, three, go! Three two one. One, two, three, four, five, six, seven, eight.
No one saw one of them for a second, at first.
She has twenty twenty vision, and it is fifty-fifty.
It takes fifteen twenty minutes, or in twenty thirty years.
It costs nineteen ninety nine, or two fifty.
Between two hundred and three hundred, or twenty to thirty thousand, or two or three million.
Hundreds of millions, a few hundred dollars, half a million dollars, a thousand times.
At one point five people left. It fell point five percent.
A thirty second wait, a tenth, two thirds, one thousandth.
Try eight hundred five five five.
One one one thing. Number one, two, three, four. Call around ten fifteen. Twenty uh five dollars.
Give me a hundred first.
It is four hundred and 63 dollars, or 5,000 four hundred, or 2 hundred and fifty.
In two thousand, five hundred people left. In two thousand, five dollars was a lot.
In nineteen ninety |five people left.
Nineteen eighty four's end. The nineteen hundreds.
Oh, the doctor John saw said so, mister. Doctor I am ill. We double five.
Take seats two, five, seven, nine. Which one am I?
It was 7783, 5337, $20, 3.5%, 2019 and 10:15 on the 3rd, with code 39150 two.
"""


@pytest.mark.parametrize("line", WRITTEN.strip().splitlines())
def test_numbers_amounts_and_titles_are_written_as_people_write_them(line):
    said, expected = line.split(" > ")
    assert written(said) == expected


@pytest.mark.parametrize("text", LEFT.strip().splitlines())
def test_small_counts_and_what_can_be_read_in_two_ways_are_left(text):
    assert to_written_forms(heard(text), "en") == heard(text)


@pytest.mark.parametrize(
    ("language", "said", "expected"),
    [
        ("fr", "Un, quatre-vingt-dix-sept, vingt pour cent.", "Un, 97, 20 pour cent."),
        ("fr", "Deux ou trois cents, deux millions.", "Deux ou trois cents, deux millions."),
        ("de", "Drei Komma null fünf am einundzwanzigsten.", "3,05 am 21."),
        ("de", "Zwischen zwei und zwanzig.", "Zwischen zwei und zwanzig."),
        ("es", "Es cero seis ocho uno dos, diez por ciento.", "Es 06812, 10 por ciento."),
        ("es", "Por ciento veinte euros.", "Por ciento veinte euros."),
        ("pl", "To one ten twenty.", "To one ten twenty."),
        (None, "Twenty.", "Twenty."),
    ],
)  # fmt: skip
def test_other_languages(language, said, expected):
    assert written(said, language) == expected


def test_a_written_form_has_the_times_and_the_lowest_probability_of_its_words():
    words = heard("Pay twenty five million dollars now")
    words[2] = RecognizedWord("five ", 0.2, (2, 3))
    assert to_written_forms(words, "en") == [
        words[0],
        RecognizedWord("$25 ", 0.2, (1, 3)),
        RecognizedWord("million ", 0.9, (3, 5)),
        words[5],
    ]


def test_any_digits_that_are_read_out_stay_those_digits_and_can_be_redacted():
    rng = random.Random(1)
    for _ in range(500):
        groups = [rng.choices("00123456789", k=rng.randint(2, 5)) for _ in range(rng.randint(2, 4))]
        zero = rng.choice(["zero", "oh"])
        said = rng.choice([" ", ", ", ". "]).join(
            " ".join(num2words(digit).replace("zero", zero) for digit in group) for group in groups
        )
        said = re.sub(r"\b(\w+) \1\b", r"double \1", said, count=rng.choice([-1, 1, 2]))
        text = written(f"The number is {said}, thank you.")
        assert re.fullmatch(r"The number is [\d-]+, thank you\.", text), said
        assert digits_of(text) == "".join(map("".join, groups)), said
        hidden = find_numbers(text, list(find_runs(text, find_symbols(text, frozenset(["en"])))))
        assert digits_of("".join(text[start:end] for start, end in hidden)) == digits_of(text)


def test_any_amount_keeps_its_value():
    rng = random.Random(2)
    for _ in range(500):
        dollars, cents = rng.randrange(10 ** rng.randint(1, 9)), rng.randrange(1, 100)
        said = f"{num2words(dollars)} dollars and {num2words(cents)} cents"
        said = said.replace(rng.choice(",-"), " ").replace("  ", " ")
        assert written(f"Pay {said}.") == f"Pay ${dollars:,}.{cents:02}.", said


@pytest.mark.parametrize("language", ["da", "de", "es", "fr", "it", "nl", "pt"])
def test_a_number_in_another_language_is_right_or_is_left(language):
    rng, count = random.Random(3), 0
    for number in (rng.randrange(10, 10 ** rng.randint(2, 6)) for _ in range(200)):
        said = num2words(number, lang=language)
        assert written(said, language) in (said, str(number))
        count += written(said, language) != said
    assert count > 40
