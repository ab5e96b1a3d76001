"""Formats a transcript for a text model as timed lines, and cuts it into pieces that fit."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from omnispool.schemas.results import Result
from omnispool.text import clock
from omnispool.transcripts.timeline import screen_segments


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


def lines_of(result: Result, start: float | None, end: float | None) -> list[Line]:
    """Returns a line for each segment, and each text on screen, that overlaps the time range."""
    on_screen = (
        Line(each.start, each.end, "On screen", " / ".join(each.text.splitlines()))
        for each in screen_segments(result.shots or []).values()
    )
    said = (
        Line(each.start, each.end, each.label, " ".join(each.text.split()))
        for each in result.segments
    )
    return [
        line
        for line in heapq.merge(on_screen, said, key=lambda line: line.start)
        if (start is None or line.end > start) and (end is None or line.start < end)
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
