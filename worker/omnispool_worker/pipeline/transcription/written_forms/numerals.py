"""Finds the numerals in a text with text2num, and marks them so that patterns can read them."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from text_to_num import alpha2digit, find_numbers  # type: ignore[import-untyped]

from omnispool_worker.pipeline.transcription.recognizer import RecognizedWord

# The languages that text2num has, each with the words that stand between the ends of a range.
LANGUAGES = {
    "da": {"eller", "til", "og"},
    "de": {"oder", "bis", "und"},
    "en": {"or", "to", "and"},
    "es": {"o", "a", "y"},
    "fr": {"ou", "à", "et"},
    "it": {"o", "a", "e"},
    "nl": {"of", "tot", "en"},
    "pt": {"ou", "a", "e"},
}
_TOKEN = re.compile(r"\d+(?:[.,:]\d+)+|\w+")
_DIGIT = re.compile(r"\d")
_LONG_PAUSE_SECONDS = 0.8
_MILLIONS = {"million": 10**6, "billion": 10**9}
_SCALES = {"hundred", "thousand", *_MILLIONS}
_DIGITS = {"zero", "oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"}
_AFTER_AN_EXCLAMATION = {"i", "no", "my", "wait", "sorry", "yes", "yeah", "okay", "well", "god"}
# These languages spell 22 as one word, so "zwei und zwanzig" may be one number or two.
_AND_WITHIN_A_WORD = {"da": "og", "de": "und", "nl": "en"}
_HESITATIONS = {"uh", "um", "er"}
_DOUBTFUL = "?"


@dataclass
class _Token:
    """A word or a part of a hyphenated one, with the methods that text2num calls."""

    word: str
    start: int
    end: int
    gap: str  # the text between the previous token and this one
    follows_a_pause: bool
    reading: str  # the word as text2num sees it, or "" if it cannot be part of a number

    def text(self) -> str:
        return self.reading or "_"

    def nt_separated(self, previous: "_Token") -> bool:
        may_go_on = (
            self.gap == ", " and previous.word in _SCALES - {"hundred"} and self.word != "and"
        )
        return self.gap not in (" ", "-") and not may_go_on

    def not_a_number_part(self) -> bool:
        return not self.reading


class MarkedText:
    """The words' text, in which "forty seven" is <47>, "first" is <1st> and "47" is <=47>.

    A numeral whose value is in doubt is <?>. A full stop before a long pause is an ellipsis.
    """

    def __init__(self, words: list[RecognizedWord], language: str) -> None:
        said = "".join(word.text for word in words)
        self.text, self._ends, self._shifts = said, [0], [0]
        if _DIGIT.search(alpha2digit(said, language, 0)):  # a fast test for any numeral at all
            self._mark(said, words, language)

    def _mark(self, said: str, words: list[RecognizedWord], language: str) -> None:
        starts = accumulate(len(word.text) for word in words)
        after_pauses = {
            start
            for start, (before, after) in zip(starts, pairwise(words), strict=False)
            if before.times and after.times
            if after.times[0] - before.times[1] >= _LONG_PAUSE_SECONDS
        }
        tokens: list[_Token] = []
        for found in _TOKEN.finditer(said):
            word, (start, end) = found[0].lower(), found.span()
            gap = said[tokens[-1].end if tokens else 0 : start]
            tokens.append(_Token(word, start, end, gap, start in after_pauses, word))
        self.text, done = "", 0
        for first, after, value in sorted(_numerals(tokens, language)):
            self.text += f"{said[done : tokens[first].start]}<{value}>"
            done = tokens[after - 1].end
            self._ends.append(len(self.text))
            self._shifts.append(done - len(self.text))
            if said[done : done + 1] == "." and done + 2 in after_pauses:
                self.text, done = self.text + "…", done + 1
        self.text += said[done:]

    def position_in_words(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._ends, position) - 1]


def _numerals(tokens: list[_Token], language: str) -> list[tuple[int, int, str]]:
    """Returns each numeral's range of tokens, and what `MarkedText` puts between < and >."""
    if language == "en":
        _read_as_english(tokens)
    spelt = list(_spelt_numerals(tokens, language))
    # Mark two neighbouring numbers as doubtful if they may not be what they seem. In "two or three
    # hundred", "two" means 200. "Twenty uh five" may be one number.
    for index, ((first, gap, low), (start, after, high)) in enumerate(pairwise(spelt.copy())):
        between = tokens[gap].word if start == gap + 1 else None
        is_in_millions = any(token.word in _MILLIONS for token in tokens[after : after + 1])
        lends_its_scale = is_in_millions or (high.endswith("00") and len(low) < len(high))
        is_a_range = between in LANGUAGES[language] and lends_its_scale
        if is_a_range or (between in _HESITATIONS and low.endswith("0")):
            spelt[index : index + 2] = (first, gap, _DOUBTFUL), (start, after, _DOUBTFUL)
    in_digits = [(i, t.word) for i, t in enumerate(tokens) if t.word[0].isdecimal()]
    return spelt + [(index, index + 1, f"={word}") for index, word in in_digits]


def _read_as_english(tokens: list[_Token]) -> None:
    """Sets `reading` for number words that text2num misses, and for words that it misreads."""
    edge = _Token("", 0, 0, "", False, "")
    for before, token, after in zip([edge, *tokens], tokens, [*tokens[1:], edge], strict=False):
        is_a_stray_and = token.word == "and" and before.word not in _SCALES
        is_an_adverb_or_unit = token.word in ("first", "second") and before.word in _SCALES
        is_a_plural = token.word.endswith(("ties", "seconds"))
        if is_a_stray_and or is_an_adverb_or_unit or is_a_plural or token.word == "point":
            token.reading = ""
        elif token.word == "a" and after.word in ("hundred", "thousand") and after.gap == " ":
            token.reading = "one"
        elif token.word in ("oh", "o"):
            opens = after.gap in (" ", "-") and after.word in _DIGITS | {"double", "triple"}
            follows = before.word in _DIGITS | {"double", "triple", "treble"}
            is_an_exclamation = after.word in _AFTER_AN_EXCLAMATION and after.gap in (" ", ", ")
            closes = token.gap in (" ", "-") and not is_an_exclamation and after.word != "clock"
            is_zero = opens or (follows and (closes or after.word in _DIGITS))
            token.reading = "zero" if is_zero else ""


def _spelt_numerals(tokens: list[_Token], language: str) -> Iterator[tuple[int, int, str]]:
    # The "" serves as the word before the first (index -1), and as the word after the last.
    words = [*(token.word for token in tokens), ""]
    for found in find_numbers(tokens, language, 0):
        first, after, value = found.start, found.end, found.text
        own, previous, last = tokens[first:after], words[first - 1], words[after - 1]
        if words[first] in _MILLIONS and after == first + 1 and previous[:1].isdecimal():
            continue
        if language == "en":
            is_doubtful = _is_doubtful_in_english(own, words[after])
        else:
            is_doubtful = (
                found.value >= 10**6
                # A lone "hundred" or "thousand" may be vague, as in "ein paar hundert".
                or (len(own) == 1 and found.value in (100, 1000))
                or (
                    previous in ("pour", "por", "per") and words[first].startswith(("cent", "cien"))
                )
                or _AND_WITHIN_A_WORD.get(language) in (previous, *words[first : after + 1])
            )
        is_halting = any(b.follows_a_pause and a.word not in _SCALES for a, b in pairwise(own))
        if is_halting or is_doubtful:
            yield first, after, _DOUBTFUL
        elif _MILLIONS.keys() & words[first:after] == {last} and own[-1].gap == " ":
            yield first, after - 1, str(int(value) // _MILLIONS[last])
        else:
            yield first, after, value


def _is_doubtful_in_english(own: list[_Token], next_word: str) -> bool:
    """Says whether a spelt-out number is vague or ambiguous, and so must stay in words.

    Examples are "a few hundred", "hundreds", "one thousandth" and "in two thousand, five".
    """
    commas = [index for index, token in enumerate(own) if index and token.gap == ", "]
    is_one_amount = not commas or (
        next_word in ("dollars", "euros", "pounds")
        and any(token.word in _SCALES for token in own[commas[0] :])
    )
    return (
        own[0].word in _SCALES or own[-1].word.endswith(("s", "dth", "ionth")) or not is_one_amount
    )
