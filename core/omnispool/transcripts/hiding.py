"""Hiding the words that a correction redacts in the result's older versions and answers too.

A label is the text that replaces a redacted detail, such as "[NAME]".
"""

import re
from collections.abc import Iterable
from typing import Any, get_args

from omnispool.schemas.requests import RedactionKind
from omnispool.schemas.results import Redaction, Result, Segment
from omnispool.transcripts.corrections import differences, set_text
from omnispool.transcripts.text import text_of
from omnispool.words import split_words

LABEL = re.compile(rf"\[({'|'.join(get_args(RedactionKind)).upper()})\]")


def labels_in(segments: Iterable[Segment]) -> list[Redaction]:
    """Returns each label with its word's times, or its segment's if that has no timed words."""
    found = []
    for segment in segments:
        places = [(word.word, word.start, word.end) for word in segment.words or []]
        found += [
            Redaction(kind=kind.lower(), start=start, end=end)
            for text, start, end in places or [(segment.text, segment.start, segment.end)]
            for kind in LABEL.findall(text)
        ]
    return found


def hide_as_in(result: Result, latest: dict[int, Segment]) -> dict[str, str]:
    """Redacts the words of an older `result` that the `latest` segments replace with a label.

    `latest` is keyed by segment index. Returns each removed word, with the label that replaced it.
    """
    gone: dict[str, str] = {}
    for index, corrected in latest.items():
        segment = result.segments[index]
        old, new, pieces = split_words(f"{segment.text} "), split_words(f"{corrected.text} "), []
        for tag, first, after, start, stop in differences(old, new):
            label = LABEL.search("".join(new[start:stop]))
            if tag == "replace" and label:
                words = (re.sub(r"^\W+|\W+$", "", LABEL.sub("", word)) for word in old[first:after])
                gone |= dict.fromkeys(filter(None, words), label[0])
            pieces += new[start:stop] if tag == "replace" and label else old[first:after]
        set_text(segment, "".join(pieces))
    result.text = text_of(result.segments)
    return gone


def hide_in_answers(result: Result, gone: dict[str, str]) -> None:
    """Replaces each word in `gone` with its label in the answers, which may have quoted it."""
    if not gone:
        return
    labels = {word.lower(): label for word, label in gone.items()}
    words = "|".join(map(re.escape, sorted(gone, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![a-z\d\[])(?:{words})(?![a-z\d\]])", re.IGNORECASE)

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: hidden(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        if isinstance(value, str) or (type(value) is int and str(value) in labels):
            return pattern.sub(lambda found: labels.get(found[0].lower(), "[HIDDEN]"), str(value))
        return value

    for answer in (result.answers or {}).values():
        answer.text, answer.parsed = hidden(answer.text), hidden(answer.parsed)
        for part in answer.parts or []:
            part.text, part.parsed = hidden(part.text), hidden(part.parsed)
