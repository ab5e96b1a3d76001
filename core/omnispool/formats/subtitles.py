"""SubRip and WebVTT from a result's segments."""

import html
import re
from dataclasses import dataclass
from itertools import accumulate

import wcwidth

from omnispool.schemas.results import Result, Segment
from omnispool.text import split_words

LINE_WIDTH = 42
MIN_CUE_MS = 300


@dataclass
class Cue:
    """Holds the lines that are on screen together, and their times."""

    start_ms: int
    end_ms: int
    lines: list[str]


def width(text: str) -> int:
    """Returns the columns that the text takes: two for CJK, and none for a combining mark."""
    return wcwidth.width(text, control_codes="ignore")


def make_cues(segments: list[Segment]) -> list[Cue]:
    """Lays segments out as cues that are in order and never overlap."""
    cues = sorted(
        (cue for segment in segments for cue in _cues_of(segment)), key=lambda cue: cue.start_ms
    )
    for index, cue in enumerate(cues):
        if index:
            # Where two sides talk at once, the earlier cue yields, but stays long enough to see.
            earlier = cues[index - 1]
            earlier.end_ms = min(earlier.end_ms, max(cue.start_ms, earlier.start_ms + MIN_CUE_MS))
            cue.start_ms = max(cue.start_ms, earlier.end_ms)
        if cue.end_ms <= cue.start_ms:
            cue.end_ms = cue.start_ms + MIN_CUE_MS
    return cues


def _cues_of(segment: Segment) -> list[Cue]:
    text = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", segment.text).split())
    if not text:
        return []
    label = "" if segment.channel is None else f"[channel {segment.channel}] "
    lines = _balanced_lines(label + text)
    pages = [lines[index : index + 2] for index in range(0, len(lines), 2)]
    # A segment's time is shared out by the length of each page.
    lengths = [max(1, width("".join(page))) for page in pages]
    marks = list(accumulate(lengths, initial=0))
    times = [
        round(1000 * (segment.start + (segment.end - segment.start) * mark / marks[-1]))
        for mark in marks
    ]
    return [Cue(times[index], times[index + 1], page) for index, page in enumerate(pages)]


def _balanced_lines(text: str) -> list[str]:
    """As few cues as fit, with lines of even length, so that no last word stands alone."""
    words = [(piece, width(piece)) for word in split_words(text) for piece in _breakable(word)]
    lines = _wrap(words, LINE_WIDTH)
    allowed = len(lines) if len(lines) == 1 else len(lines) + len(lines) % 2
    for limit in range(max(1, width(text) // allowed), LINE_WIDTH):
        narrower = _wrap(words, limit)
        if len(narrower) <= allowed:
            return narrower
    return lines


def _breakable(word: str) -> list[str]:
    return list(wcwidth.iter_graphemes(word)) if width(word.strip()) > LINE_WIDTH else [word]


def _wrap(words: list[tuple[str, int]], limit: int) -> list[str]:
    lines: list[str] = []
    used = 0
    for word, columns in words:
        if lines and used + columns <= limit:
            lines[-1] += word
            used += columns
        else:
            lines.append(word.lstrip())
            used = width(lines[-1])
    return [line.strip() for line in lines if line.strip()]


def _clock(milliseconds: int, separator: str) -> str:
    seconds, fraction = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{separator}{fraction:03}"


def _timing(cue: Cue, separator: str) -> str:
    return f"{_clock(cue.start_ms, separator)} --> {_clock(cue.end_ms, separator)}"


# SubRip has no escapes, so what players would read as markup is swapped for look-alikes.
_SRT_LOOK_ALIKES = str.maketrans({"<": "‹", ">": "›"})


def _srt_text(line: str) -> str:
    return line.translate(_SRT_LOOK_ALIKES).replace("{\\", "{∖")


def _cues_of_result(result: Result) -> list[Cue]:
    # An answer to one question has no segments of its own.
    return make_cues(result.segments or [Segment(start=0, end=result.duration, text=result.text)])


def to_srt(result: Result) -> str:
    """Returns the result as SubRip."""
    blocks = []
    for number, cue in enumerate(_cues_of_result(result), 1):
        lines = [str(number), _timing(cue, ","), *map(_srt_text, cue.lines)]
        blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)


def to_vtt(result: Result) -> str:
    """Returns the result as WebVTT."""
    blocks = ["WEBVTT\n\n"]
    for cue in _cues_of_result(result):
        lines = [_timing(cue, "."), *(html.escape(line, quote=False) for line in cue.lines)]
        blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)
