"""A transcript's whole text."""

from collections.abc import Iterator, Sequence

from omnispool.schemas.results import Segment
from omnispool.text import join_phrases


def paragraphs_of(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Groups the segments that have words by speaker, and by the paragraphs of a script."""
    passage: list[Segment] = []
    for segment in filter(lambda each: each.text, segments):
        if passage and (segment.starts_paragraph or segment.label != passage[0].label):
            yield passage
            passage = []
        passage.append(segment)
    if passage:
        yield passage


def text_of(segments: Sequence[Segment]) -> str:
    """With speakers or split channels, the text has a line for each turn."""
    parts = []
    for passage in paragraphs_of(segments):
        label = passage[0].label
        parts += [
            "\n\n" if passage[0].starts_paragraph else "\n",
            "" if label is None else f"[{label}] ",
            join_phrases([segment.text for segment in passage]),
        ]
    return "".join(parts[1:])
