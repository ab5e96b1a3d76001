"""Converting a result's segments to the lines shown on a job's page."""

from collections.abc import Iterator
from dataclasses import dataclass

from omnispool.schemas.results import Segment, Word
from omnispool.words import split_at_words

_COLOURS = 8  # dashboard.css has the classes `voice-1` to `voice-8`


@dataclass(frozen=True)
class Line:
    start: float
    label: str | None
    colour: int | None
    # Each piece is one word's text and the `Word` with its times. A line without word times has a
    # single piece, whose `Word` is None.
    pieces: list[tuple[str, Word | None]]


def transcript_lines(segments: list[Segment]) -> Iterator[Line]:
    colours: dict[str, int] = {}
    for segment in segments:
        label = segment.speaker or (segment.label and segment.label.capitalize())
        colour = colours.setdefault(label, len(colours) % _COLOURS + 1) if label else None
        yield Line(segment.start, label, colour, _pieces(segment))


def _pieces(segment: Segment) -> list[tuple[str, Word | None]]:
    words = segment.words or []
    texts = split_at_words(segment.text, [word.word for word in words])
    return list(zip(texts, words, strict=True)) if words and texts else [(segment.text, None)]
