"""Putting `[NUMBER]` and its like in the place of what was found, with the times kept. Pure."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from omnispool.schemas.results import Redaction, Segment, Word
from omnispool.words import split_at_words

_HAS_A_WORD = re.compile(r"[^\W_]")
# Two names with a comma between them are two people.
_JOINS_A_NAME = re.compile(r"[\s-]*")


class TextRange(NamedTuple):
    """Holds the places of a first character, and of the one after the last."""

    start: int
    end: int


class Finding(NamedTuple):
    """Says what is to be hidden in one segment's text."""

    segment: int
    start: int
    end: int
    kind: str


class Strand:
    """Holds some of a transcript's segments as one text, so that a finding may span several."""

    def __init__(self, segments: list[Segment], indices: Iterable[int]) -> None:
        self._indices = list(indices)
        texts = [segments[index].text for index in self._indices]
        self.text = " ".join(texts)
        self._starts = list(accumulate((len(text) + 1 for text in texts), initial=0))

    def findings(self, ranges: Iterable[TextRange], kind: str) -> Iterator[Finding]:
        """Yields each segment's part of each range of the text."""
        starts = self._starts
        for start, end in ranges:
            for place in range(bisect_right(starts, start) - 1, bisect_left(starts, end)):
                offset, length = starts[place], starts[place + 1] - starts[place] - 1
                own = max(0, start - offset), min(length, end - offset)
                if own[0] < own[1]:
                    yield Finding(self._indices[place], *own, kind)


def strands_of(segments: list[Segment]) -> list[Strand]:
    """Returns the whole, and each speaker's own words, which go on when another has cut in."""
    by_speaker: defaultdict[str | None, list[int]] = defaultdict(list)
    for index, segment in enumerate(segments):
        by_speaker[segment.label].append(index)
    own = by_speaker.values() if len(by_speaker) > 1 else []
    return [Strand(segments, indices) for indices in (range(len(segments)), *own)]


def mask(segments: list[Segment], findings: Iterable[Finding]) -> list[Redaction]:
    """Changes the segments, and returns what was hidden, in order."""
    by_segment: defaultdict[int, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda each: (each.start, -each.end)):
        by_segment[finding.segment].append(finding)
    redactions = [
        _hide(segments[index], finding)
        for index, own in by_segment.items()
        for finding in reversed(_merged(segments[index].text, own))  # so earlier places hold
    ]
    for segment in segments:
        if segment.details:
            segment.details.tokens = []  # they may spell a neighbour's words too
    return sorted(redactions, key=lambda redaction: (redaction.start, redaction.end))


def _merged(text: str, findings: list[Finding]) -> list[Finding]:
    merged = findings[:1]
    for finding in findings[1:]:
        last = merged[-1]
        gap = text[last.end : finding.start]
        is_close = not _HAS_A_WORD.search(gap) or len(gap) == 1
        joins = is_close if finding.kind == "number" else _JOINS_A_NAME.fullmatch(gap)
        if finding.start < last.end or (finding.kind == last.kind and joins):
            is_longer = finding.end - finding.start > last.end - last.start
            kind = finding.kind if is_longer else last.kind
            merged[-1] = last._replace(end=max(last.end, finding.end), kind=kind)
        else:
            merged.append(finding)
    return merged


def _hide(segment: Segment, finding: Finding) -> Redaction:
    text, words, label = segment.text, segment.words or [], f"[{finding.kind.upper()}]"
    segment.text = text[: finding.start] + label + text[finding.end :]
    pieces = split_at_words(text, [word.word for word in words]) if words else None
    if not pieces:
        segment.words = None  # if it had any, nothing says which of them spell the finding
        return Redaction(kind=finding.kind, start=segment.start, end=segment.end)
    starts = list(accumulate(map(len, pieces), initial=0))
    first, after = bisect_right(starts, finding.start) - 1, bisect_left(starts, finding.end)
    spelling = text[starts[first] : finding.start] + label + text[finding.end : starts[after]]
    hidden = _as_one_word(words[first:after], spelling.strip())
    words[first:after] = [hidden]
    return Redaction(kind=finding.kind, start=hidden.start, end=hidden.end)


def _as_one_word(words: list[Word], spelling: str) -> Word:
    return Word(
        word=spelling,
        start=words[0].start,
        end=max(word.end for word in words),
        probability=min(word.probability for word in words),
        speaker=words[0].speaker,
    )
