"""Finds numbers of four or more digits in a transcript, written as digits or as words.

No checksum or format is required, because speech recognition drops and adds digits.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from omnispool_worker.pipeline.redaction.masking import TextRange
from omnispool_worker.pipeline.redaction.number_words import NumberWords

LEAST_DIGITS = 4

_WORD = re.compile(r"[^\W_]+(?:['’-][^\W_]+)*")
_ONLY_JOINS = re.compile(r"[\s-]*")
# Words that a speaker or a listener may say between groups of digits without ending the number.
_FILLER = re.compile(
    r"u+[hm]+|[ae]+[hmr]+|h?m+|mm?-?hm+|uh-huh|ok(ay)?|ye(s|ah|p)|right|alright|sorry|no|so|then"
    r"|and|dash|hyphen|space|slash|dot|point|it['’]s|that['’]s|is|y|e|et|und|en"
    r"|yup|sure|thanks|great|good|perfect|gotcha|next|ja|sí|oui|vale"
)
_FILLER_PHRASE = re.compile(
    r"\b(got it|go (ahead|on)|thank you|i mean|all right|uh huh|and then)\b"
)
_MOST_FILLERS = 5
_AND = {"and", "y", "e", "et", "und", "en"}
# Words that speech recognition writes when it mishears a digit.
_MISHEARD_DIGITS = {"to", "too", "for", "fore", "won", "ate", "free", "tree", "sex", "nein"}


@dataclass(frozen=True)
class _Numeral:
    start: int
    end: int
    digits: str
    is_scale: bool = False  # a word like "hundred", which multiplies the numeral before it
    is_spelt: bool = False
    is_sure: bool = True  # False for words like "oh" and "double", which need digits nearby


def find_numbers(text: str, words: NumberWords) -> Iterator[TextRange]:
    """Yields the range of each numeral in a long number. Filler words between them are kept."""
    run: list[_Numeral] = []
    for numeral in _numerals(text, words):
        if run and (misheard := _misheard_digit(text, run[-1], numeral)):
            run.append(misheard)
        elif run and not _is_same_number(text, run[-1], numeral):
            yield from _ranges_if_long(text, run)
            run = []
        run.append(numeral)
    yield from _ranges_if_long(text, run)


def _numerals(text: str, words: NumberWords) -> list[_Numeral]:
    written = [_Numeral(*found.span(), found[0]) for found in re.finditer(r"\d+", text)]
    spelt = [
        _Numeral(start, end, value.digits, value.is_scale, True, value.is_sure)
        for start, end, value in words.find(text)
    ]
    return sorted([*written, *spelt], key=lambda numeral: numeral.start)


def _misheard_digit(text: str, before: _Numeral, after: _Numeral) -> _Numeral | None:
    between = list(_WORD.finditer(text, before.end, after.start))
    is_among_digits = len(before.digits) == len(after.digits) == 1
    if is_among_digits and len(between) == 1 and between[0][0].lower() in _MISHEARD_DIGITS:
        return _Numeral(*between[0].span(), "0", is_sure=False)
    return None


def _is_same_number(text: str, before: _Numeral, after: _Numeral) -> bool:
    gap = text[before.end : after.start]
    between = _WORD.findall(_FILLER_PHRASE.sub("okay", gap.lower()))
    if len(gap) == 1:  # any one ASCII character joins two numerals, such as a letter in a code
        return gap.isascii() or not between
    are_two_amounts = min(len(before.digits), len(after.digits)) > 1 and not before.is_scale
    if are_two_amounts and len(between) == 1 and between[0] in _AND:
        return len(before.digits) > 2  # "20 and 30" is two amounts; "715 and 139" is one number
    return len(between) <= _MOST_FILLERS and all(map(_FILLER.fullmatch, between))


def _ranges_if_long(text: str, run: list[_Numeral]) -> Iterator[TextRange]:
    if any(numeral.is_sure for numeral in run) and _count_digits(text, run) >= LEAST_DIGITS:
        yield from (TextRange(numeral.start, numeral.end) for numeral in run)


def _count_digits(text: str, run: list[_Numeral]) -> int:
    """Counts the digits that the numerals make when written: "two hundred and five" has three."""
    count = room = 0  # `room` counts the trailing zeros that the next word may fill
    for index, numeral in enumerate(run):
        gap = text[run[index - 1].end : numeral.start] if index else ","
        continues = numeral.is_spelt and (_ONLY_JOINS.fullmatch(gap) or gap.strip() in _AND)
        digits = numeral.digits
        if continues and numeral.is_scale:
            count += len(digits) - 1
        elif not (continues and len(digits) <= room and digits.strip("0")):
            count += len(digits)
        room = len(digits) - 1 if numeral.is_scale else 0
    return count
