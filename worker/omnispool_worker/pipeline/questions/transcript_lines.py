"""Formats a transcript for a text model as timed lines, and cuts it into pieces that fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from omnispool.schemas.results import Segment
from omnispool.text import clock


@dataclass(frozen=True)
class Line:
    """One segment of the transcript, or part of a segment that is too long for a piece."""

    start: float
    end: float
    speaker: str | None
    text: str

    def __str__(self) -> str:
        speaker = f"{self.speaker}: " if self.speaker else ""
        return f"[{clock(self.start)}] {speaker}{self.text}\n"


def lines_of(segments: list[Segment], start: float | None, end: float | None) -> list[Line]:
    """Returns a line for each segment that overlaps the time range."""
    return [
        Line(segment.start, segment.end, segment.label, " ".join(segment.text.split()))
        for segment in segments
        if (start is None or segment.end > start) and (end is None or segment.start < end)
    ]


def cut_into_pieces(lines: list[Line], room: int, count: Callable[[str], int]) -> list[list[Line]]:
    """Groups the lines into pieces of at most `room` tokens, as measured by `count`."""
    pieces: list[list[Line]] = []
    used = room
    for whole in lines:
        for line, tokens in _split_to_fit(whole, room, count):
            if used + tokens > room:
                pieces.append([])
                used = 0
            pieces[-1].append(line)
            used += tokens
    return pieces


def _split_to_fit(line: Line, room: int, count: Callable[[str], int]) -> Iterator[tuple[Line, int]]:
    tokens, middle = count(str(line)), len(line.text) // 2
    if tokens <= room or not middle:
        yield line, tokens
        return
    space = line.text.rfind(" ", middle // 2, middle)
    cut = space if space > 0 else middle
    for half in (line.text[:cut], line.text[cut:]):
        yield from _split_to_fit(replace(line, text=half.strip()), room, count)
