"""A transcript's whole text."""

from collections.abc import Iterator, Sequence

from omnispool.schemas.results import Segment
from omnispool.text import join_phrases


def paragraphs_of(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Groups non-empty segments, starting anew at each change of speaker or script paragraph."""
    passage: list[Segment] = []
    for segment in filter(lambda each: each.text, segments):
        if passage and (segment.starts_paragraph or segment.label != passage[0].label):
            yield passage
            passage = []
        passage.append(segment)
    if passage:
        yield passage


def text_of(segments: Sequence[Segment]) -> str:
    """Joins the segments' text. With speakers or split channels, each turn has a labelled line."""
    parts = []
    for passage in paragraphs_of(segments):
        label = passage[0].label
        parts += [
            "\n\n" if passage[0].starts_paragraph else "\n",
            "" if label is None else f"[{label}] ",
            join_phrases([segment.text for segment in passage]),
        ]
    return "".join(parts[1:])
