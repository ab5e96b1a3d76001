"""Finds dates in a transcript, with ICU's names for months and ordinals in each language."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache

from omnispool.text import UNSPACED
from omnispool_worker.pipeline.redaction import topics
from omnispool_worker.pipeline.redaction.masking import TextRange
from omnispool_worker.pipeline.redaction.number_words import formatted, spelt_parts
from omnispool_worker.pipeline.redaction.runs import Run

_NO_LETTER_BEFORE, _NO_LETTER_AFTER = r"(?<![^\W\d_])", r"(?![^\W\d_])"
_IN_FIGURES = re.compile(
    r"(?<![\d/-])(?:\d{4}([/.-])\d\d?\1\d\d?|[0-3]?\d([/.-])[0-3]?\d\2(?:\d{4}|\d\d)"
    r"|\d\d?/(?:\d{4}|\d\d))(?![/.-]?\d)"
)
_ORDINAL_IN_FIGURES = r"\d\d?(?:st|nd|rd|th|er|º|°|-?го|-?е)"
# What may stand between the parts of one date, as in "the 3rd of May, 1990" and "1990年5月3日".
_BETWEEN_PARTS = re.compile(
    r"(?i)(?:[\s,./'’年月日号년월일-]|\b(?:of|the|in|year|u[hm]|de|del|di|du|des)\b){0,12}"
)
_AFTER_THE_LAST_PART = re.compile("[日号일年년]?")
_BEFORE_A_DAY = re.compile(r"(?i)\b(?:on|by|until|till|since|from|before|after|for) the $")
_ALSO_ORDINARY_WORDS = frozenset({"may", "march", "first", "second", "third"})
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?] )$")
_ENDS_A_CLAUSE = re.compile(r"[,.!?]|$")


def find_dates(text: str, runs: list[Run], languages: frozenset[str]) -> Iterator[TextRange]:
    yield from (TextRange(*found.span()) for found in _IN_FIGURES.finditer(text))
    dates, codes = topics.Topic(topics.DATES, text), topics.Topic(topics.CODES, text)
    for parts in _groups_of_parts(text, runs, languages):
        start = min(_range_of(part).start for part in parts)
        # A number other than a year counts as a date only if the text has mentioned dates more
        # recently than it has mentioned codes.
        is_asked_for = dates.last_raised(start) > codes.last_raised(start, reach_back=0)
        if any(_makes_a_date(text, part, len(parts) == 1, is_asked_for) for part in parts):
            end = max(_range_of(part).end for part in parts)
            unit = _AFTER_THE_LAST_PART.match(text, end)
            yield TextRange(start, unit.end() if unit else end)


def find_expiries(text: str, runs: list[Run], languages: frozenset[str]) -> Iterator[TextRange]:
    """Yields the dates, and the numbers that may be dates, that follow talk of an expiry."""
    asked = topics.Topic(topics.EXPIRY, text)
    yield from (date for date in find_dates(text, runs, languages) if asked.covers(date.start))
    for run in runs:
        if asked.covers(run.start) and run.digit_count > 1 and not run.is_a_quantity:
            yield from run.ranges()


# One part of a date: a regex match of a month or an ordinal, or a `Run` that holds a number.
_Part = re.Match[str] | Run


def _range_of(part: _Part) -> TextRange:
    if isinstance(part, Run):
        return TextRange(part.start, part.end)
    return TextRange(*part.span())


def _groups_of_parts(text: str, runs: list[Run], languages: frozenset[str]) -> list[list[_Part]]:
    numbers = [run for run in runs if run.digit_count and not run.is_a_quantity]
    parts: list[_Part] = [*_months_and_ordinals(languages).finditer(text), *numbers]
    groups: list[list[_Part]] = []
    reached = 0
    for part in sorted(parts, key=_range_of):
        start, end = _range_of(part)
        if not groups or not _BETWEEN_PARTS.fullmatch(text[reached:start]):
            groups.append([])
        groups[-1].append(part)
        reached = max(reached, end)
    return groups


def _makes_a_date(text: str, part: _Part, is_alone: bool, is_asked_for: bool) -> bool:
    if isinstance(part, Run):
        return part.is_a_year or (is_asked_for and part.digit_count > 1)
    is_ambiguous = part[0].lower() in _ALSO_ORDINARY_WORDS
    before = text[max(0, part.start() - 12) : part.start()]
    if part["month"]:
        is_capitalised = part[0].istitle() and not _OPENS_A_SENTENCE.search(before)
        return not (is_alone and is_ambiguous) or is_capitalised
    if part["short_month"]:
        return not is_alone and part[0].istitle()
    is_a_day = is_asked_for or bool(_BEFORE_A_DAY.search(before))
    ends_a_clause = bool(_ENDS_A_CLAUSE.match(text, part.end()))
    if is_ambiguous:
        return is_a_day and ends_a_clause
    return is_a_day or (ends_a_clause and before.lower().endswith("the "))  # as in "Monday the 9th"


@cache
def _months_and_ordinals(languages: frozenset[str]) -> re.Pattern[str]:
    def months(*styles: str) -> set[str]:
        # Slavic and other languages have one form of a month in a date, and another by itself.
        return {
            re.escape(formatted(datetime(2001, month, 15), f"date,{style}", language).rstrip("."))
            for language in languages
            for month in range(1, 13)
            for style in styles
        }

    ordinals = {_ORDINAL_IN_FIGURES, *(form for code in languages for form in _ordinals(code))}
    named = {"month": months("MMMM", "LLLL"), "short_month": months("MMM"), "ordinal": ordinals}
    groups = (f"(?P<{name}>{_any_word_of(forms)})" for name, forms in named.items())
    return re.compile("|".join(groups), re.IGNORECASE)


def _ordinals(language: str) -> Iterator[str]:
    for day in range(1, 32):
        for rule_set in (",%spellout-ordinal", ",%spellout-ordinal-masculine"):
            parts = spelt_parts(day, language, rule_set)
            # If the language lacks this rule set, ICU returns the cardinal ("three"). Skip that.
            if parts != spelt_parts(day, language):
                form = r"[\s-]?".join(map(re.escape, parts))
                # Languages other than English inflect ordinals, so let the last letters vary.
                yield form if language == "en" else re.sub(r"(?<=\w{4})\w\w?$", r"\\w{1,4}", form)


def _any_word_of(forms: set[str]) -> str:
    longest_first = sorted(forms, key=lambda form: (-len(form), form))
    unspaced = [form for form in longest_first if UNSPACED.search(form)]
    return "|".join(
        [*unspaced, f"{_NO_LETTER_BEFORE}(?:{'|'.join(longest_first)}){_NO_LETTER_AFTER}"]
    )
