"""Groups digits and letters into runs, each of which is one number, id or spelt word."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from omnispool_worker.pipeline.redaction.masking import TextRange
from omnispool_worker.pipeline.redaction.symbols import NEXT_IS_A_WORD, Form, Symbol

_WORD = re.compile(r"[^\W_]+(?:['’-][^\W_]+)*")
_ONLY_JOINS = re.compile(r"[\s-]*")
_PUNCTUATION = re.compile(r"[\s,.?!-]*")
# Words that may stand between the letters or digits of one number or id, as in "B dash 4".
_LINK = re.compile(
    r"u+[hm]+|[ae]+[hmr]+|h?m+|then|and|dash|hyphen|space|slash|dot|point|capital|lowercase"
    r"|apostrophe|y|e|et|und|en"
)
# Words that a speaker or a listener may also say between groups of digits.
_FILLER = re.compile(
    rf"{_LINK.pattern}|mm?-?hm+|uh-huh|ok(ay)?|ye(s|ah|p)|right|alright|sorry|no|so|it['’]s"
    r"|that['’]s|is|yup|sure|thanks|great|good|perfect|gotcha|next|ja|sí|oui|vale"
)
_FILLER_PHRASE = re.compile(r"\b(got it|go (ahead|on)|thank you|i mean|all right|uh huh)\b")
_MOST_FILLERS = 5
_AND = {"and", "y", "e", "et", "und", "en"}

_CURRENCY = re.compile(r"[$€£¥₹] ?$")
_CLOCK_TIME = re.compile(r"\d\d?:\d\d(?![\d:])")
# What follows a number that counts or measures: a unit, or a plural within the next two words.
_COUNTED = re.compile(
    r"(?:st|nd|rd|th)\b|[ -]?(?:[%€°]|[ap]\.?m\b|o['’]clock|(?:percent|[mb]illion|people|feet"
    r"|dollar|euro|cent|second|minute|hour|day|week|month|year|more|[kmc][gml]|[kmg]b|[kmg]?hz)\b)"
    r"|[ -](?:[a-z]{4,} )?(?!thanks|always|perhaps|does|ends|says|starts|works|expires)"
    r"(?-i:[a-z]{2,}[^\Wisu]s)\b(?!['’])",
    re.IGNORECASE,
)
_ONE_PIECE = re.compile(r"\d{4}|[^\d,.]+")
# A year starts with one of these. "Two thousand" gives "21000": the values 2 and 1000, joined.
_CENTURIES = ("19", "20", "21000")
_PAUSE = re.compile(r"[,.?!] ")
_ENDS_A_CLAUSE = re.compile(r"\s*(?:[^\w\s'’-]|$)")


@dataclass(frozen=True)
class Run:
    text: str
    symbols: list[Symbol]

    @property
    def start(self) -> int:
        return self.symbols[0].start

    @property
    def end(self) -> int:
        return self.symbols[-1].end

    @property
    def ends_a_clause(self) -> bool:
        return bool(_ENDS_A_CLAUSE.match(self.text, self.end))

    @property
    def is_a_quantity(self) -> bool:
        """Whether it is plainly a price, a count, a measure or a time of day."""
        text, numerals = self.text, [each for each in self._certain() if each.is_digits]
        if not numerals or _PAUSE.search(text, self.start, self.end):
            return False
        start = numerals[0].start
        return bool(
            _CURRENCY.search(text, max(0, start - 2), start)
            or _CLOCK_TIME.match(text, start)
            or _COUNTED.match(text, numerals[-1].end)
        )

    @property
    def is_a_year(self) -> bool:
        digits = "".join(each.value for each in self._certain())
        is_in_one_piece = _ONE_PIECE.fullmatch(self.text, self.start, self.end)
        return bool(is_in_one_piece and self.digit_count == 4 and digits.startswith(_CENTURIES))

    @property
    def letter_count(self) -> int:
        return sum(len(each.value) for each in self._certain() if not each.is_digits)

    @property
    def digit_count(self) -> int:
        """Counts the digits that the numerals make when written: "two hundred and five" has 3."""
        count = room = 0  # `room` counts the trailing zeros that the next word may fill
        end = None
        for numeral in (each for each in self._certain() if each.is_digits):
            gap = self.text[end : numeral.start] if end else ","
            is_spelt, is_scale = numeral.form != Form.FIGURES, numeral.form == Form.SCALE
            continues = is_spelt and (_ONLY_JOINS.fullmatch(gap) or gap.strip() in _AND)
            digits, end = numeral.value, numeral.end
            if continues and is_scale:
                count += len(digits) - 1
            elif not (continues and len(digits) <= room and digits.strip("0")):
                count += len(digits)
            room = len(digits) - 1 if is_scale else 0
        return count

    def ranges(self) -> Iterator[TextRange]:
        """Yields the ranges to hide. Words between the symbols are kept."""
        start, end = self.start, self.start
        for symbol in self.symbols:
            if _WORD.search(self.text, end, symbol.start):
                yield TextRange(start, end)
                start = symbol.start
            end = symbol.end
        yield TextRange(start, end)

    def _certain(self) -> Iterator[Symbol]:
        """Yields the symbols that are surely digits or letters, and so count towards the length.

        A word that only sounds like one ("for", "are") counts between two single characters. A word
        of the radio alphabet ("Bravo") always counts.
        """
        symbols = self.symbols
        for index, symbol in enumerate(symbols):
            around = symbols[max(0, index - 1) : index + 2]
            is_within = len(around) == 3 and all(len(each.value) == 1 for each in around)
            if symbol.form != Form.SOUND_ALIKE or is_within or symbol.is_sure:
                yield symbol


def find_runs(text: str, symbols: list[Symbol]) -> Iterator[Run]:
    run: list[Symbol] = []
    for symbol in _without_ordinary_words(text, symbols):
        if run and not _is_same_run(text, run[-1], symbol):
            yield from _if_sure(text, run)
            run = []
        run.append(symbol)
    yield from _if_sure(text, run)


def _if_sure(text: str, symbols: list[Symbol]) -> Iterator[Run]:
    if any(symbol.is_sure for symbol in symbols):
        yield Run(text, symbols)


def _without_ordinary_words(text: str, symbols: list[Symbol]) -> Iterator[Symbol]:
    """Drops words that only sound like a digit or letter, such as "for", if they stand alone.

    Such a word is kept next to a single, unambiguous digit or letter. A word of the radio alphabet,
    such as "Bravo", is also kept next to a longer one, such as "47".
    """
    for index, symbol in enumerate(symbols):
        if symbol.form != Form.SOUND_ALIKE or any(
            _vouches_for(text, other, symbol) for other in symbols[max(0, index - 1) : index + 2]
        ):
            yield symbol


def _vouches_for(text: str, other: Symbol, sound_alike: Symbol) -> bool:
    if other is sound_alike or not other.is_sure:
        return False
    gap = text[min(other.end, sound_alike.end) : max(other.start, sound_alike.start)]
    if not _PUNCTUATION.fullmatch(gap):
        return False
    opens_a_clause = other.start < sound_alike.start and not _ONLY_JOINS.fullmatch(gap)
    if opens_a_clause and NEXT_IS_A_WORD.match(text, sound_alike.end) and not sound_alike.is_sure:
        # The word starts ordinary speech, like the "I" in "Seven three. I think so."
        return False
    return sound_alike.is_sure or len(other.value) == 1


def _is_same_run(text: str, before: Symbol, after: Symbol) -> bool:
    gap = text[before.end : after.start]
    between = _WORD.findall(_FILLER_PHRASE.sub("okay", gap.lower()))
    if not (before.is_digits and after.is_digits):
        return len(between) <= 2 and all(map(_LINK.fullmatch, between))
    are_two_amounts = min(len(before.value), len(after.value)) > 1 and before.form != Form.SCALE
    if are_two_amounts and len(between) == 1 and between[0] in _AND:
        return len(before.value) > 2  # "20 and 30" is two amounts; "715 and 139" is one number
    return len(between) <= _MOST_FILLERS and all(map(_FILLER.fullmatch, between))
