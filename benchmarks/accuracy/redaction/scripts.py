"""Reads the scripts of the invented calls."""

import re
from pathlib import Path
from typing import NamedTuple

CONTINUED = "+"
_DETAIL = re.compile("‹([a-z+]+):(.*?)›")


class Phrase(NamedTuple):
    """Words of one turn. `kind` is None unless they are private."""

    text: str
    kind: str | None


Turn = list[Phrase]


def read_calls(name: str) -> list[list[Turn]]:
    text = Path(__file__).with_name(name).read_text()
    calls = re.sub(r"(?m)^#.*\n", "", text).strip().split("\n\n")
    return [[_phrases(line) for line in call.splitlines()] for call in calls]


def _phrases(line: str) -> Turn:
    first, *rest = _DETAIL.split(line)
    phrases = [Phrase(first, None)]
    for kind, private, public in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        phrases += [Phrase(private, kind), Phrase(public, None)]
    return [phrase for phrase in phrases if phrase.text.strip()]
