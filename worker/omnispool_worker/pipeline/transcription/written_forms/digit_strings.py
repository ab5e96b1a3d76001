"""Numbers that are read out digit by digit, such as phone, card and order numbers."""

import re
from itertools import accumulate

_PART = r"(?:(?:[Dd]ouble|[Tt]riple|[Tt]reble)[ -])?<=?\d+>"
GROUP = rf"(?:{_PART}(?:[ -]{_PART})+|<(?:=\d{{3,}}|0\d+|[89]00)>|(?=[DdTt]){_PART})"
GROUPS = rf"{GROUP}(?:[,.] {GROUP})+"
LISTED = r"<\d>(?:, <\d>){3,}"

_PARTS = re.compile(r"(?:(\w+)[ -])?<(=?)(\d+)>")
_NAMES_A_CODE = re.compile(
    r"\b(?:number|code|pin|zip|postcode|account|card|extension|reference|id|phone|call|dial)\b"
    r"[^.!?<>]{0,20}$",
    re.IGNORECASE,
)
_NAMES_NO_PHONE = re.compile(
    r"\b(?:order|account|invoice|reference|tracking)\b[^.!?<>]{0,20}$", re.I
)
_INTRODUCES_A_CODE = re.compile(r"\b(?:number|code|pin|extension)(?: is)? $", re.IGNORECASE)
_PHONE_SHAPES, _LOCAL_PHONE, _CARD = [(3, 3, 4), (1, 3, 3, 4)], (3, 4), (4, 4, 4, 4)
_COUNTING = "012345678910 109876543210 2468"


def write_digit_string(match: re.Match[str]) -> str | None:
    """Returns the digits, or None if they may be separate numbers or could be read otherwise."""
    before = match.string[max(0, match.start() - 40) : match.start()]
    is_named, is_listed = _NAMES_A_CODE.search(before), re.fullmatch(LISTED, match[0])
    groups, spelt, singles = [], 0, 0
    for group in [match[0]] if is_listed else re.split("[,.] ", match[0]):
        groups.append("")
        for repeat, is_written, part in _PARTS.findall(group):
            is_single = not is_written and len(part.lstrip("0")) <= 1
            # Give up if the digits are ambiguous: "eight hundred five five five" may start with 800
            # or with 805.
            if not is_single and (repeat or not (is_written or re.fullmatch(r"0*\d\d?0*", part))):
                return None
            extra = part[0] * (1 if repeat.lower() == "double" else 2) if repeat else ""
            groups[-1] += extra + part
            spelt += not is_written
            singles += is_single * len(extra + part)
    digits = "".join(groups)
    if is_listed:
        is_sure = digits not in _COUNTING and bool(is_named or singles >= 7)
    elif is_named and len(digits) >= 4:
        is_in_pairs = spelt >= 2 and "=" not in match[0] and _INTRODUCES_A_CODE.search(before)
        is_sure = singles >= 2 or bool(is_in_pairs)
    else:
        is_a_stammer_or_count = len(set(digits)) == 1 or digits in _COUNTING
        is_sure = singles >= 3 and bool(is_named or len(groups) > 1 or not is_a_stammer_or_count)
    if not is_sure or re.fullmatch(r"\w+ <\d>", match[0]):
        return None
    as_said = "-".join(groups) if is_named or len(groups) == 1 else None
    return _as_phone_or_card(groups, before) or as_said


def _as_phone_or_card(groups: list[str], before: str) -> str | None:
    """Writes a phone or card number, if the digits and the speaker's groups fit one."""
    digits = "".join(groups)
    shapes: list[tuple[int, ...]] = [_CARD]
    if not _NAMES_NO_PHONE.search(before):
        shapes += [*_PHONE_SHAPES[: 1 + (digits[0] == "1")], *[_LOCAL_PHONE] * (len(groups) == 2)]
    for shape in shapes:
        ends = list(accumulate(shape))
        if ends[-1] == len(digits) and set(accumulate(map(len, groups))) <= {*ends, ends[-1] - 2}:
            return "-".join(digits[end - size : end] for size, end in zip(shape, ends, strict=True))
    return None
