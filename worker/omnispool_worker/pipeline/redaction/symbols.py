"""Finds the digits and letters that someone reads out, in whatever form the model wrote them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from omnispool_worker.pipeline.redaction import topics
from omnispool_worker.pipeline.redaction.number_words import number_words


class Form(Enum):
    FIGURES = auto()  # 47
    NUMBER_WORD = auto()  # forty
    SCALE = auto()  # hundred, which multiplies the number before it
    LETTER = auto()  # B
    LETTER_WITH_EXAMPLE = auto()  # B as in Bravo
    LETTERS = auto()  # QQ, or the "ab" of 47ab
    SOUND_ALIKE = auto()  # for, are, Bravo: counts only next to another digit or letter


@dataclass(frozen=True)
class Symbol:
    """A range of the text, with the digits or letters that it stands for."""

    start: int
    end: int
    value: str
    form: Form
    # This is False for words like "oh" and "double", which count as digits or letters only beside
    # an unambiguous one.
    is_sure: bool = True

    @property
    def is_digits(self) -> bool:
        return not self.value.isalpha()


_DIGIT_SOUNDS = {
    "won": "1", "to": "2", "too": "2", "free": "3", "tree": "3", "for": "4", "fore": "4",
    "sex": "6", "ate": "8", "nein": "9",
}  # fmt: skip
_LETTER_SOUNDS = {
    "ay": "a", "eh": "a", "be": "b", "bee": "b", "see": "c", "sea": "c", "dee": "d", "ef": "f",
    "eff": "f", "gee": "g", "aitch": "h", "eye": "i", "jay": "j", "kay": "k", "el": "l",
    "elle": "l", "em": "m", "en": "n", "pee": "p", "queue": "q", "cue": "q", "are": "r", "ar": "r",
    "es": "s", "tea": "t", "tee": "t", "you": "u", "vee": "v", "ex": "x", "why": "y", "zed": "z",
    "zee": "z", "oh": "o",
}  # fmt: skip
_RADIO_WORDS = """
    alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett juliette kilo lima
    mike november oscar papa quebec romeo sierra tango uniform victor whiskey whisky x-ray yankee
    zulu
"""
_RADIO_ALPHABET = {word: word[0] for word in _RADIO_WORDS.split()}
_ENGLISH_SOUNDS = _DIGIT_SOUNDS | _LETTER_SOUNDS | _RADIO_ALPHABET

_LETTERS = r"[^\W\d_]+"
_WORD = re.compile(rf"(?i:x-ray)|{_LETTERS}(?:['’]{_LETTERS})*")
_EXAMPLE = re.compile(
    r"[ ,-]{0,2}(?P<link>as in|as for|is for|is in|like in|like|for|four|4|wie|como|comme|come|de"
    rf"|di|van),? (?:the word )?(?P<word>x-ray|{_LETTERS})",
    re.IGNORECASE,
)
# Text that only looks like a symbol, as in "5 p.m.", "21st", "1990s" and "one moment".
_NO_SYMBOL = re.compile(
    r"(?<=\d)(?: ?[AaPp]\.?[Mm]|st|nd|rd|th|s|ème|er)\b|\b[ap][. ]m\b"
    r"|(?i:\bthank you|\bone (?:moment|second|sec|minute|thing|of))\b"
)
_TWO_WORDS = re.compile(rf",? (?P<words>{_LETTERS}(?: {_LETTERS})?),? ")
# A few consonants, like the "Rx" of "Rx, 306". Titles, hums ("hmm") and units do not match.
_UNPRONOUNCEABLE = re.compile(
    r"(?!(?:mrs?|ms|dr|h*m+|[kmg]?hz|[kmc][gml])$)[b-df-hj-np-tv-xz]{2,4}"
)
_ONE_LETTER_WORDS = frozenset("aAiIyYeEoO")
NEXT_IS_A_WORD = re.compile(rf" {_LETTERS}['’\w]")


def _numerals(text: str, languages: frozenset[str]) -> list[Symbol]:
    written = [Symbol(*found.span(), found[0], Form.FIGURES) for found in re.finditer(r"\d+", text)]
    spelt = [
        Symbol(start, end, it.digits, Form.SCALE if it.is_scale else Form.NUMBER_WORD, it.is_sure)
        for start, end, it in number_words(languages).find(text)
    ]
    return sorted([*written, *spelt], key=lambda numeral: numeral.start)


def find_symbols(text: str, languages: frozenset[str]) -> list[Symbol]:
    """Returns numerals and letters in order. Where two overlap, the earlier or longer one wins."""
    text = _NO_SYMBOL.sub(lambda found: "_" * len(found[0]), text)
    sounds = _ENGLISH_SOUNDS if "en" in languages else _RADIO_ALPHABET
    candidates = [*_numerals(text, languages), *_letters(text, sounds)]
    symbols: list[Symbol] = []
    for symbol in sorted(candidates, key=lambda each: (each.start, -each.end)):
        if not symbols:
            symbols.append(symbol)
        elif symbol.start >= symbols[-1].end:
            symbols.append(_with_its_garbled_letter(text, symbols[-1], symbol))
    return symbols


def _with_its_garbled_letter(text: str, before: Symbol, symbol: Symbol) -> Symbol:
    """Extends a radio-alphabet word, such as "Delta", backwards over its misheard letter.

    "5, D as in Delta" may be transcribed as "5, Diaz and Delta". So one or two words between
    `before` and "Delta" become part of the symbol.
    """
    is_a_radio_word = symbol.form == Form.SOUND_ALIKE and symbol.is_sure
    if is_a_radio_word and (gap := _TWO_WORDS.fullmatch(text, before.end, symbol.start)):
        return replace(symbol, start=gap.start("words"))
    return symbol


def _letters(text: str, sounds: dict[str, str]) -> Iterator[Symbol]:
    for word in _WORD.finditer(text):
        said, (start, end) = word[0].lower(), word.span()
        is_by_a_digit = text[start - 1 : start].isdecimal() or text[end : end + 1].isdecimal()
        if with_example := _letter_with_example(text, word):
            yield with_example
        elif not word[0].isascii():
            continue
        elif len(said) == 1:
            is_a_word = word[0] in _ONE_LETTER_WORDS and NEXT_IS_A_WORD.match(text, end)
            is_sure = is_by_a_digit or not is_a_word
            yield Symbol(start, end, said, Form.LETTER if is_sure else Form.SOUND_ALIKE, is_sure)
        elif said.isalpha() and (is_by_a_digit or _is_a_row_of_capitals(word[0])):
            yield Symbol(start, end, said, Form.LETTERS)
        elif _UNPRONOUNCEABLE.fullmatch(said):
            yield Symbol(start, end, said, Form.LETTERS, is_sure=False)
        elif said in sounds:
            yield Symbol(start, end, sounds[said], Form.SOUND_ALIKE, said in _RADIO_ALPHABET)


def _is_a_row_of_capitals(word: str) -> bool:
    return word.isupper() and word != "OK" and not topics.CODES.fullmatch(word)


def _letter_with_example(text: str, word: re.Match[str]) -> Symbol | None:
    """Parses a spelt letter such as "V for Victor", or returns None if `word` starts none.

    The value is the initial of the example ("Victor"), since the letter itself is often misheard.
    """
    found = _EXAMPLE.match(text, word.end())
    if not found:
        return None
    said, example, link = word[0].lower(), found["word"].lower(), found["link"].lower()
    is_a_letter = said in _LETTER_SOUNDS or len(said) == 1 or word[0].isupper()
    agrees = is_a_letter and _LETTER_SOUNDS.get(said, said)[-1] == example[0]
    is_capitalised = found["word"].istitle()
    if agrees or (link == "as in" and (is_a_letter or is_capitalised)):
        is_sure = is_capitalised or link == "as in" or word[0] not in ("you", "I", "a")
    elif link in ("for", "is in") and (is_capitalised or example in _RADIO_ALPHABET):
        is_sure = len(said) == 1
    else:
        return None
    return Symbol(word.start(), found.end(), example[0], Form.LETTER_WITH_EXAMPLE, is_sure)
