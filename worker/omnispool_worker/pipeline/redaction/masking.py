"""Replaces private details in a transcript with labels like `[NUMBER]`, keeping their times."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from omnispool.schemas.results import Redaction, Segment, Word
from omnispool.transcripts.excerpts import Excerpt, SegmentEditor
from omnispool.words import split_at_words

_HAS_A_WORD = re.compile(r"[^\W_]")
# Only spaces and hyphens join two findings into one name. A comma between them means two people.
_JOINS_A_NAME = re.compile(r"[\s-]*")


class TextRange(NamedTuple):
    """A range of characters. `end` is exclusive."""

    start: int
    end: int


class Finding(NamedTuple):
    """A range of one segment's text that must be redacted."""

    segment: int
    start: int
    end: int
    kind: str


class JoinedText:
    """The text of several segments joined together, so that a search can match across them."""

    def __init__(self, segments: list[Segment], indices: Iterable[int]) -> None:
        self._indices = list(indices)
        texts = [segments[index].text for index in self._indices]
        self.text = " ".join(texts)
        self._starts = list(accumulate((len(text) + 1 for text in texts), initial=0))

    def findings(self, ranges: Iterable[TextRange], kind: str) -> Iterator[Finding]:
        """Converts ranges of the joined text into one finding for each segment that they touch."""
        starts = self._starts
        for start, end in ranges:
            for place in range(bisect_right(starts, start) - 1, bisect_left(starts, end)):
                offset, length = starts[place], starts[place + 1] - starts[place] - 1
                own = max(0, start - offset), min(length, end - offset)
                if own[0] < own[1]:
                    yield Finding(self._indices[place], *own, kind)


def joined_texts(segments: list[Segment]) -> list[JoinedText]:
    """Returns the texts to search: the whole transcript, and each speaker's words alone.

    A speaker's own text is needed because a name or number can continue after an interruption.
    """
    by_speaker: defaultdict[str | None, list[int]] = defaultdict(list)
    for index, segment in enumerate(segments):
        by_speaker[segment.label].append(index)
    own = by_speaker.values() if len(by_speaker) > 1 else []
    return [JoinedText(segments, indices) for indices in (range(len(segments)), *own)]


def mask(segments: list[Segment], findings: Iterable[Finding]) -> list[Redaction]:
    """Redacts the findings in place, and returns the redactions in time order."""
    by_segment: defaultdict[int, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda each: (each.start, -each.end)):
        by_segment[finding.segment].append(finding)
    redactions = [
        redaction
        for index, own in by_segment.items()
        for redaction in _hide_all(segments[index], _merged(segments[index].text, own))
    ]
    for segment in segments:
        if segment.details:
            # Drop the model's raw tokens even from segments with no finding, since a segment's
            # tokens may include a neighbouring segment's redacted words.
            segment.details.tokens = []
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


def _hide_all(segment: Segment, findings: list[Finding]) -> list[Redaction]:
    editor, redactions = SegmentEditor(segment), []
    excerpts = editor.excerpts([finding.start for finding in findings])
    for excerpt, finding in zip(excerpts, reversed(findings), strict=True):
        place = TextRange(finding.start - excerpt.offset, finding.end - excerpt.offset)
        hidden = _hide(excerpt, place, f"[{finding.kind.upper()}]") or segment
        redactions.append(Redaction(kind=finding.kind, start=hidden.start, end=hidden.end))
    segment.text, words = editor.edited()
    segment.words = words or None
    return redactions


def _hide(excerpt: Excerpt, place: TextRange, label: str) -> Word | None:
    """Replaces a range with `label`. Returns the label's timed word, if there are word times."""
    text, words = excerpt.text, excerpt.words
    excerpt.text = text[: place.start] + label + text[place.end :]
    pieces = split_at_words(text, [word.word for word in words]) if words else None
    if not pieces:
        # The words cannot be matched to the text, so any of them could reveal the finding.
        excerpt.words = []
        return None
    starts = list(accumulate(map(len, pieces), initial=0))
    first, after = bisect_right(starts, place.start) - 1, bisect_left(starts, place.end)
    spelling = text[starts[first] : place.start] + label + text[place.end : starts[after]]
    hidden = _as_one_word(words[first:after], spelling.strip())
    words[first:after] = [hidden]
    return hidden


def _as_one_word(words: list[Word], spelling: str) -> Word:
    return Word(
        word=spelling,
        start=words[0].start,
        end=max(word.end for word in words),
        probability=min(word.probability for word in words),
        speaker=words[0].speaker,
    )
