"""Decides which groups of digits in a text are one number, however it is punctuated."""

import re

# Matches numbers with thousands separators: "5,000", "5.000,50", "5'000" and the Indian "1,00,000".
# A space may also separate two numbers, so it counts only if the number ends in "000".
_THOUSANDS = re.compile(
    r"(?<![0-9])(?<![0-9][.,'])[1-9][0-9]{0,2}"
    r"(?:(?:,[0-9]{2})+,[0-9]{3}(?!,[0-9])|([.,'])[0-9]{3}(?:\1[0-9]{3})*(?!\1[0-9])"
    r"|(?: [0-9]{3}){0,6} 000)(?![0-9])"
)
_GROUPS = re.compile(r"(?<![0-9])[0-9]+(?:(?:[ ()/-]{1,3}|, ?|[.:'])[0-9]+)+")
_DIGITS = re.compile("[0-9]+")
# Matches digit groups that must stay two numbers: a decimal, a time of day, or a short range or
# fraction, as in "2.50", "10:30", "2-3" and "24/7".
_TWO_NUMBERS = re.compile(r"[0-9]+[.,:][0-9]+|[0-9]{1,2}\D+[0-9]|[0-9]\D+[0-9]{2}")


def join_digits(text: str) -> str:
    """Drops the separators of thousands, and puts hyphens between the groups of other numbers.

    "5,000" becomes "5000", and "(415) 555 0182" becomes "(415-555-0182". Groups that are not one
    number are parted by a space.
    """
    if not _DIGITS.search(text):
        return text
    text = _THOUSANDS.sub(lambda number: "".join(_DIGITS.findall(number[0])), text)
    return _GROUPS.sub(_with_hyphens, text)


def _with_hyphens(groups: re.Match[str]) -> str:
    return (" " if _TWO_NUMBERS.fullmatch(groups[0]) else "-").join(_DIGITS.findall(groups[0]))
