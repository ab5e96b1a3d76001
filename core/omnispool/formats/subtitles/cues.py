"""Puts all speakers' captions on one timeline, as cues that stay long enough to be read."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

from omnispool.formats.subtitles.captions import MAX_SECONDS, Caption, TurnLayout
from omnispool.formats.subtitles.direction import direction_in, marked_right_to_left
from omnispool.formats.subtitles.tokens import PARTING_PAUSE_SECONDS, Token, tokens_of_turn, width
from omnispool.schemas.requests import SubtitleOptions
from omnispool.schemas.results import Segment

_EASY_CHARACTERS_PER_SECOND = 17
_MAX_CHARACTERS_PER_SECOND = 24
_EASY_SECONDS = 1.0
_LEAST_SECONDS = 0.3
# How far a cue may move from when its words were spoken, to leave time for reading.
_MOST_EARLY_SECONDS, _MOST_LATE_SECONDS = 1.5, 2.0
_DASH = "- "


@dataclass(frozen=True)
class Part:
    """One speaker's caption within a cue."""

    caption: Caption
    speaker: str | None
    # Tells voices apart: the speaker's label, or the channel's if no speaker is known.
    side: str | None
    prefix: str  # the label or dash before the first line

    @property
    def lines(self) -> list[str]:
        first, *others = self.caption.lines
        return [f"{self.prefix}{first}".rstrip(), *others]

    @property
    def marked_lines(self) -> list[str]:
        """The lines with any right-to-left marks, which `lines` omits since they are invisible."""
        if not self.caption.is_right_to_left:
            return self.lines
        first, *others = self.caption.lines
        return [marked_right_to_left(first, self.prefix), *map(marked_right_to_left, others)]


@dataclass
class Cue:
    """Everything that is on screen at once, and for how long."""

    start_ms: int
    end_ms: int
    parts: list[Part]

    @property
    def lines(self) -> list[str]:
        return _lines_of(self.parts)


def make_cues(
    segments: list[Segment],
    options: SubtitleOptions,
    language: str | None = None,
    *,
    has_voice_tags: bool = False,
) -> list[Cue]:
    """Lays segments out as cues that are in order and never overlap.

    `language` is assumed for segments that name no language. `has_voice_tags` means that the format
    has markup for speakers, so their names take no room in a line.
    """
    segments = sorted(segments, key=lambda segment: segment.start)
    parts = sorted(
        _parts(segments, options, language, has_voice_tags), key=lambda part: part.caption.start
    )
    return _timed(_grouped_into_cues(parts, options))


def _parts(
    segments: list[Segment], options: SubtitleOptions, language: str | None, has_voice_tags: bool
) -> Iterator[Part]:
    others_speak = {side: _speech_of_others(segments, side) for side in {s.label for s in segments}}
    is_right_to_left = direction_in(segments, language)
    latest_start: defaultdict[str | None, float] = defaultdict(float)
    for (side, speaker, _), turn in groupby(segments, lambda s: (s.label, s.speaker, s.input)):
        is_written = side and options.labels and not (has_voice_tags and speaker)
        prefix = _label(side or "", options.max_line_width) if is_written else ""
        tokens = tokens_of_turn(list(turn), options.max_line_width, is_right_to_left)
        # While two people speak at once, each gets half of the lines.
        lines_allowed = [
            max(1, options.max_lines // 2) if others_speak[side](token) else options.max_lines
            for token in tokens
        ]
        layout = TurnLayout(tokens, options.max_line_width, width(prefix))
        for caption in layout.captions(lines_allowed):
            # Never start before the same speaker's previous caption, or sorting would reorder them.
            start = latest_start[side] = max(caption.start, latest_start[side])
            # If a long word has pushed the caption over the limit on lines, drop the label's line.
            if len(caption.lines) > options.max_lines:
                yield Part(
                    replace(caption, start=start, lines=caption.lines[1:]), speaker, side, ""
                )
            else:
                yield Part(replace(caption, start=start), speaker, side, prefix)


def _speech_of_others(segments: list[Segment], side: str | None) -> Callable[[Token], bool]:
    """Returns a function that tells whether anyone but `side` speaks during a token."""
    others = [segment for segment in segments if segment.label != side]
    starts = [segment.start for segment in others]
    ends = list(accumulate((segment.end for segment in others), max, initial=0.0))
    return lambda token: ends[bisect_left(starts, token.end)] > token.start


def _label(name: str, line_width: int) -> str:
    """Returns "[name] ", shortening a name that would take most of a line."""
    name = " ".join(name.split())
    room = line_width * 2 // 3 - len("[] ")
    if width(name) > room:
        head, tail = name[:-1], f"…{name[-1]}"
        while head and width(head + tail) > room:
            head = head[:-1]
        name = head + tail
    return f"[{name}] "


def _lines_of(parts: list[Part]) -> list[str]:
    return [line for part in parts for line in part.lines]


def _characters(parts: list[Part]) -> int:
    return len("\n".join(_lines_of(parts)))


def _grouped_into_cues(parts: list[Part], options: SubtitleOptions) -> list[list[Part]]:
    """Groups captions into cues. Two speakers share a cue if the second cuts the first short."""
    cues: list[list[Part]] = []
    for part in parts:
        if cues and len(cues[-1]) == 1 and _starts_too_soon(cues[-1][0], part):
            pair = [cues[-1][0], part]
            if not options.labels:
                pair = [replace(each, prefix=_DASH) for each in pair]
            lines = _lines_of(pair)
            if len(lines) <= options.max_lines and max(map(width, lines)) <= options.max_line_width:
                cues[-1] = pair
                continue
        cues.append([part])
    return cues


def _starts_too_soon(first: Part, second: Part) -> bool:
    start = first.caption.start
    reading_seconds = max(_EASY_SECONDS, _characters([first]) / _MAX_CHARACTERS_PER_SECOND)
    is_early = second.caption.start < max(first.caption.end, start + reading_seconds)
    is_early &= round(second.caption.start - first.caption.end, 3) < PARTING_PAUSE_SECONDS
    return first.side != second.side and is_early and second.caption.end - start <= MAX_SECONDS


def _timed(contents: list[list[Part]]) -> list[Cue]:
    spoken_from = [parts[0].caption.start for parts in contents]
    needed = [max(_LEAST_SECONDS, _characters(p) / _MAX_CHARACTERS_PER_SECOND) for p in contents]
    cues: list[Cue] = []
    for parts, spoken, start in zip(
        contents, spoken_from, _spread(spoken_from, needed), strict=True
    ):
        start = min(max(start, spoken - _MOST_EARLY_SECONDS), spoken + _MOST_LATE_SECONDS)
        easy_seconds = max(_EASY_SECONDS, _characters(parts) / _EASY_CHARACTERS_PER_SECOND)
        end = max(start + easy_seconds, *(part.caption.end for part in parts))
        start_ms = round(1000 * start)
        if cues:
            start_ms = max(start_ms, cues[-1].start_ms + round(1000 * _LEAST_SECONDS))
            cues[-1].end_ms = min(cues[-1].end_ms, start_ms)
        cues.append(Cue(start_ms, max(round(1000 * end), start_ms + 1000), parts))
    return cues


def _spread(starts: list[float], seconds_needed: list[float]) -> list[float]:
    """Moves start times as little as possible, so that each cue gets its time before the next.

    This is isotonic regression by pooling adjacent violators: cues that crowd each other form a
    block, which moves as one.
    """
    offsets = list(accumulate(seconds_needed, initial=0.0))[:-1]
    blocks: list[tuple[float, int]] = []  # each is (mean of start - offset, number of cues)
    for start, offset in zip(starts, offsets, strict=True):
        mean, count = start - offset, 1
        while blocks and blocks[-1][0] > mean:
            mean_before, count_before = blocks.pop()
            mean = (mean * count + mean_before * count_before) / (count + count_before)
            count += count_before
        blocks.append((mean, count))
    shifts = [max(0, mean) for mean, count in blocks for _ in range(count)]
    return [shift + offset for shift, offset in zip(shifts, offsets, strict=True)]
