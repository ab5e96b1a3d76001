"""Recognises spelt-out numbers in many languages, using ICU's rules for spelling numbers."""

import os
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import NamedTuple

from icu4py.messageformat import MessageFormat

from omnispool.text import HANGUL, UNSPACED

_RULE_SETS = ("", ",%spellout-cardinal-feminine", ",%spellout-cardinal-masculine")
_LARGER = [*range(100, 1000, 100), 1000, 2000, 5000, 10**4, 10**5, 10**6, 2 * 10**6, 5 * 10**6]
# ICU puts a soft hyphen or a zero-width space between the parts of a compound number.
_BETWEEN_PARTS = re.compile("[\\s\u00ad\u200b-]+")
_NO_SUCH_LANGUAGE = "zz"
_ICU_NAMES = {"no": "nb", "tl": "fil", "jw": "jv"}


class WordValue(NamedTuple):
    """The digits that a number word stands for.

    `is_scale` marks words like "hundred", and `is_sure` is False for words like "oh", which are
    digits only next to other digits.
    """

    digits: str
    is_scale: bool = False
    is_sure: bool = True


_PERHAPS_A_DIGIT, _PERHAPS_TWO = WordValue("0", is_sure=False), WordValue("00", is_sure=False)
# Words that people use when reading digits aloud, and that ICU's rules do not produce.
_WHEN_READ_OUT: dict[str, dict[str, WordValue]] = {
    "en": dict.fromkeys(["oh", "o", "nought", "naught", "nil", "double"], _PERHAPS_A_DIGIT)
    | {"triple": _PERHAPS_TWO, "treble": _PERHAPS_TWO},
    "ar": {word: WordValue("2") for word in ("اثنين", "اثنان", "إثنين", "اتنين")}
    | {"اربعة": WordValue("4"), "تلاتة": WordValue("3"), "تمانية": WordValue("8")},
    "hi": {
        "पांच": WordValue("5"),
        "छः": WordValue("6"),
        "छे": WordValue("6"),
        "जीरो": WordValue("0"),
    },
    "de": {"zwo": WordValue("2")},
    "pt": {"meia": _PERHAPS_A_DIGIT},
    "zh": {"幺": WordValue("1"), "两": WordValue("2"), "兩": WordValue("2"), "零": WordValue("0")},
    "ja": {"ゼロ": WordValue("0"), "まる": _PERHAPS_A_DIGIT, "の": WordValue("", is_sure=False)}
    | dict.fromkeys(["ぜろ", "いち", "よん", "ろく", "なな", "はち", "きゅう"], WordValue("0"))
    | dict.fromkeys(["に", "さん", "ご"], _PERHAPS_A_DIGIT),
    "ko": {"공": WordValue("0"), "영": WordValue("0")},
}


def formatted(value: int | datetime, style: str, language: str) -> str:
    rule = MessageFormat(f"{{value,{style}}}", _ICU_NAMES.get(language, language))
    return unicodedata.normalize("NFC", rule.format({"value": value})).lower()


def spelt_parts(number: int, language: str, rule_set: str = "") -> tuple[str, ...]:
    spelt = formatted(number, f"spellout{rule_set}", language)
    return tuple(filter(None, _BETWEEN_PARTS.split(spelt)))


def can_spell(language: str) -> bool:
    """Returns whether ICU has rules for spelling numbers in the language."""
    # ICU does not fail on an unknown language: it falls back to English or to the process's locale.
    own_locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    spelt, fallback = spelt_parts(7, language), spelt_parts(7, _NO_SUCH_LANGUAGE)
    is_its_own = spelt != fallback or own_locale.startswith(f"{language}_")
    return language == "en" or (is_its_own and spelt != spelt_parts(7, "en"))


def _word_values(language: str) -> dict[tuple[str, ...], WordValue]:
    values: dict[tuple[str, ...], WordValue] = {}
    for rule_set in _RULE_SETS:
        for number in range(100):
            values.setdefault(spelt_parts(number, language, rule_set), WordValue(str(number)))
    for number in _LARGER:
        for part in spelt_parts(number, language):
            # A word for one multiple of 100, like Spanish "quinientos" (500), keeps that value.
            # Other words, like "hundred", stand for a power of ten.
            is_scale = str(number).startswith("1") or number > 1000
            digits = f"1{str(number)[1:]}" if is_scale else str(number)
            values.setdefault((part,), WordValue(digits, is_scale=True))
    return values | {(word,): each for word, each in _WHEN_READ_OUT.get(language, {}).items()}


class NumberWords:
    """Finds the number words of some languages, in any letter case and inside compounds."""

    def __init__(self, languages: frozenset[str]) -> None:
        values = {
            parts: value
            for language in sorted(languages)
            for parts, value in _word_values(language).items()
            if not any(map(str.isdecimal, parts))
        }
        self._word_values = {"".join(parts): value for parts, value in values.items()}
        longest_first = sorted(values, key=lambda parts: -len("".join(parts)))
        forms = [r"[\s-]?".join(map(re.escape, parts)) for parts in longest_first]
        self._form = re.compile("|".join(forms), re.IGNORECASE)
        self._whole_form = re.compile(f"(?:{self._form.pattern})(?![^\\W\\d_])", re.IGNORECASE)

    def find(self, text: str) -> Iterator[tuple[int, int, WordValue]]:
        """Yields the start, end and meaning of each number word."""
        position = 0
        while first := self._form.search(text, position):
            start = first.start()
            is_a_word_start = not (start and _is_a_spaced_letter(text[start - 1]))
            parts = self._to_the_end_of_the_word(text, start) if is_a_word_start else []
            for part in parts:
                key = _BETWEEN_PARTS.sub("", part[0].lower())
                yield *part.span(), self._word_values.get(key, WordValue("0"))
            position = parts[-1].end() if parts else start + 1

    def _to_the_end_of_the_word(self, text: str, start: int) -> list[re.Match[str]]:
        """Splits the word at `start` into number words, or returns [] if it has other parts.

        For example, "zweihundert" is made of number words only, while "tenant" merely starts with
        one.
        """
        parts: list[re.Match[str]] = []
        while part := self._form.match(text, start):
            following = text[part.end() : part.end() + 1]
            if not _is_a_spaced_letter(following):
                return [*parts, part]
            # The longest match ends inside a word, as in "twenty fourth", so try a shorter one.
            if not self._form.match(text, part.end()):
                shorter = self._whole_form.match(text, start)
                return [*parts, shorter] if shorter else []
            parts.append(part)
            start = part.end()
        return []


def _is_a_spaced_letter(character: str) -> bool:
    is_a_letter = bool(character) and unicodedata.category(character)[0] in "LM"
    return is_a_letter and not (UNSPACED.match(character) or HANGUL.match(character))


@cache
def number_words(languages: frozenset[str]) -> NumberWords:
    """Returns the finder for these languages. It is cached, since building it is slow."""
    return NumberWords(languages)
