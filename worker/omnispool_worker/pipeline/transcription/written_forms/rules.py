"""The patterns to find in a `MarkedText`, each with the function that writes its match."""

import re
from collections.abc import Callable, Iterator

from omnispool_worker.pipeline.transcription.written_forms.digit_strings import (
    GROUP,
    GROUPS,
    LISTED,
    write_digit_string,
)

_Write = Callable[[re.Match[str]], str | None]

# A match must be whole words, with no numeral next to it, since that may belong to the same number.
_START = r"""(?<![^\s"“«(¿¡])(?<![\d?]> )(?<!00> and )(?<![Pp]oint )(?<!ouble )(?<!riple )"""
_END = r"(?=[^\w<]*(?:\s|$))(?!(?<=\d>) (?:point )?<|(?<=00>) and <=\d\d?>)"
_MAY_OPEN_A_FORM = re.compile(r"<|[Dd]ouble|[Tt]r(?:ip|eb)le|[Mm]is(?:ter|sus)|[Dd]octor")

_MONTHS = "January February March April May June July August September October November December"
_AMOUNT = (
    r"<=?(?P<whole>0|[1-9][\d,.]*)>(?: point(?P<fraction>(?: <(?:=\d+|0*\d\d?)>)+))?"
    r"(?P<scale> [mb]illion| trillion)?"
)
_CLOCK = r"<(?P<hour>[1-9]|1[0-2])>(?: <(?P<minute>[0-5]\d)>)"
_NOT_A_COUNT = (
    r"(?! (?:times|people|(?:second|minute|hour|day|week|month|year|dollar|euro|cent|mile)s"
    r"|pounds|percent|[mb]illion|each|more|moment|vision|hindsight)\b)"
)
_TENS = ["twen", "thir", "for", "fif", "six", "seven", "eigh", "nine"]
_SYMBOLS = {"dollar": "$", "euro": "€", "pound": "£"}
_TITLES = {"mister": "Mr.", "missus": "Mrs.", "doctor": "Dr."}


def _after(words: str) -> str:
    """Returns a lookbehind that matches just after any of these words."""
    return "(?i:" + "|".join(rf"(?<=\b{word} )" for word in words.split()) + ")"


def _amount(match: re.Match[str]) -> str:
    whole, fraction = match["whole"], re.sub(r"\D", "", match["fraction"] or "")
    grouped = f"{int(whole):,}" if whole.isdecimal() else whole
    return grouped + (fraction and f".{fraction}") + (match["scale"] or "")


def _money(match: re.Match[str]) -> str | None:
    amount, cents = _amount(match), match["cents"]
    if cents and not amount.replace(",", "").isdecimal():
        return None
    return _SYMBOLS[match["unit"].lower()] + amount + (f".{cents:0>2}" if cents else "")


def _plain_amount(match: re.Match[str]) -> str | None:
    """Leaves small counts and round ones like "a thousand" in words, as style guides do."""
    if "=" in match[0] and not match["fraction"]:
        return None
    if match["fraction"] or match["scale"]:
        return _amount(match)
    if re.fullmatch(r"(19|20)\d\d", match["whole"]):
        return match["whole"]
    return None if re.fullmatch(r"\d|10{2,3}", match["whole"]) else _amount(match)


def _digits(match: re.Match[str]) -> str:
    return re.sub("[<> ]", "", match[0])


_AFTER_A_MONTH = _after(_MONTHS).replace("?i:", "?:")
_BEFORE_A_YEAR = rf"(?:{_after('in since of from until year')}|{_AFTER_A_MONTH}|(?<=[dht]>, ))"
_DIGIT_STRINGS: list[tuple[str, _Write]] = [
    (pattern + _NOT_A_COUNT, write_digit_string) for pattern in (GROUPS, LISTED, GROUP)
]
_ENGLISH: list[tuple[str, _Write]] = [
    (
        rf"(?!{_after('the a my your his her our their')})(?i:(mister|missus|doctor))"
        r"(?= (?!I\b)[A-ZÀ-Þ])",
        lambda match: _TITLES[match[1].lower()],
    ),
    *_DIGIT_STRINGS[:2],
    (
        rf"{_AMOUNT} (?P<unit>[Dd]ollar|[Ee]uro|pound(?=s? (?:and )?<=?\d+> pence))s?"
        r"(?:,? (?:and )?(?=<=?\d+> (?:cents?|pence)\b)| (?=<\d\d>(?:[.!?…]|$)))"
        r"<=?(?P<cents>\d\d?)>(?: cents?| pence)?",
        _money,
    ),
    (rf"{_AMOUNT} (?P<unit>[Dd]ollar|[Ee]uro)s?(?P<cents>)", _money),
    (rf"{_AMOUNT} per ?cent", lambda match: None if match["scale"] else f"{_amount(match)}%"),
    (
        rf"{_CLOCK}?(?= (?:[ap][. ]m\b|[AP]\.?M\b|pm\b))",
        lambda match: ":".join(filter(None, match.groups())),
    ),
    (rf"{_after('at until till')}{_CLOCK}{_NOT_A_COUNT}", lambda match: ":".join(match.groups())),
    (rf"{_BEFORE_A_YEAR}<(?:1[3-9]|20)> <\d\d>{_NOT_A_COUNT}", _digits),
    # Write a year without a cue before it, such as "in", only if it is unambiguous. "Nineteen
    # ninety nine" may be a price, and "twenty thirty" an estimate.
    (rf"(?:<19> <(?!9[59]|20)\d\d>|<20> <[0-2]\d>){_NOT_A_COUNT}", _digits),
    (
        rf"<(1[5-9]|20)> ({'|'.join(_TENS)})ties",
        lambda match: f"{match[1]}{_TENS.index(match[2]) + 2}0s",
    ),
    _DIGIT_STRINGS[2],
    (rf"{_AFTER_A_MONTH}<\d\d?[a-z]{{2}}>", _digits),
    (rf"<\d\d?[a-z]{{2}}>(?= of (?:{_MONTHS.replace(' ', '|')})\b)", _digits),
    # Write ordinals from 10th on in digits, but not after "a" ("a tenth" is a fraction). Those that
    # end in "second" need "century" next, since "thirty second wait" is a duration.
    (rf"(?!{_after('a an')})<[1-9]\d+(?:st|rd|th|nd(?=> century))>", _digits),
    (rf"(?!{_after('at')}<1> point){_AMOUNT}", _plain_amount),
]
_OTHERS: list[tuple[str, _Write]] = [*_DIGIT_STRINGS, (r"<(?:[1-9]\d|\d,)[^>]*>", _digits)]
_ENGLISH_RULES, _OTHER_RULES = (
    [(re.compile(f"{_START}(?:{pattern}){_END}"), write) for pattern, write in rules]
    for rules in (_ENGLISH, _OTHERS)
)


def find_written_forms(text: str, language: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yields each part of a marked text that has a written form, with the first rule's form."""
    position = 0
    while opening := _MAY_OPEN_A_FORM.search(text, position):
        position = opening.end()
        for pattern, write in _ENGLISH_RULES if language == "en" else _OTHER_RULES:
            if (match := pattern.match(text, opening.start())) and (form := write(match)):
                yield match, form
                position = match.end()
                break
