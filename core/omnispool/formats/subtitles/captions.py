"""Breaks one speaker's words into captions, and each caption into lines."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

from omnispool.formats.subtitles.tokens import Token, are_parted, width
from omnispool.words import ends_a_phrase, ends_a_sentence

MAX_SECONDS = 7
_LONGEST_PAUSE_SECONDS = 1.5
_PAUSE_SECONDS = 0.2
_BRIEF_SECONDS = 1.0
# A caption has at most this many tokens, which keeps the search fast even with very long lines.
_MOST_TOKENS = 80

# The layout with the lowest total of these costs is chosen.
_COST_OF_A_CAPTION = 2.0
_COST_OF_EMPTINESS = 2.0
_COST_OF_BREVITY = 6.0
_COST_OF_A_SECOND_OF_PAUSE = 2.0
_COST_OF_IMBALANCE = 40.0
_BREAK_AFTER_SENTENCE = 0.0
_BREAK_AFTER_CLAUSE = 1.5
_BREAK_IN_PAUSE = 4.0
_BREAK_AFTER_SEGMENT = 6.0
_BREAK_IN_PHRASE = 12.0
# This is added to _BREAK_IN_PHRASE, since a short word usually belongs with the word after it.
_BREAK_AFTER_SHORT_WORD = 3.0


@dataclass(frozen=True)
class Caption:
    """Lines of one speaker that are shown together, and when they were spoken."""

    start: float
    end: float
    lines: list[str]
    is_right_to_left: bool


class TurnLayout:
    """Breaks one speaker's turn into captions, by dynamic programming over the breaks' costs.

    Position `n` is the gap before token `n`.
    """

    def __init__(self, tokens: list[Token], line_width: int, label_width: int) -> None:
        self._tokens, self._line_width, self._label_width = tokens, line_width, label_width
        self._starts = list(accumulate((width(token.text) for token in tokens), initial=0))
        # The width of all the text before each position, not counting a trailing space.
        self._ends = [0] + [
            end - token.text.endswith(" ")
            for token, end in zip(tokens, self._starts[1:], strict=True)
        ]
        self._break_costs = [0.0, *(_break_cost(*pair) for pair in pairwise(tokens)), 0.0]
        pauses = [after.start - before.end for before, after in pairwise(tokens)]
        self._pause_costs = [
            0.0,
            *(_COST_OF_A_SECOND_OF_PAUSE * max(0, pause - _PAUSE_SECONDS) for pause in pauses),
        ]
        self._must_break = [False] + [
            pause > _LONGEST_PAUSE_SECONDS or are_parted(*pair)
            for pause, pair in zip(pauses, pairwise(tokens), strict=True)
        ]

    def captions(self, lines_allowed: list[int]) -> list[Caption]:
        """Returns the cheapest captions. `lines_allowed` has each token's limit on lines."""
        count = len(self._tokens)
        # For each position: the lowest cost of all captions up to it, and where the last one
        # starts.
        lowest, last_from = [0.0] + [math.inf] * count, [0] * (count + 1)
        for first in range(count):
            for after, cost in enumerate(self._costs(first, lines_allowed), first + 1):
                if (total := lowest[first] + cost) < lowest[after]:
                    lowest[after], last_from[after] = total, first
        captions, after = [], count
        while after:
            first = last_from[after]
            start, end = self._tokens[first].start, self._tokens[after - 1].end
            from_the_right = any(token.is_right_to_left for token in self._tokens[first:after])
            captions.append(Caption(start, end, self._lines(first, after), from_the_right))
            after = first
        return captions[::-1]

    def _costs(self, first: int, lines_allowed: list[int]) -> list[float]:
        """Returns the cost of each caption that can start at token `first`, shortest first.

        The loop runs a million times for ten hours of speech, so it avoids calls such as `min`.
        """
        tokens, costs = self._tokens, []
        start, column = tokens[first].start, self._starts[first]
        lines, most_lines = 1, lines_allowed[first]
        line_end = self._line_end(first, self._label_width)
        base_cost, is_one_segment = _COST_OF_A_CAPTION, True
        for last, token in enumerate(tokens[first : first + _MOST_TOKENS], first):
            if last >= line_end:
                lines, line_end = lines + 1, self._line_end(last)
            if lines_allowed[last] < most_lines:
                most_lines = lines_allowed[last]
            seconds = token.end - start
            if last > first:
                # Without word times, a caption may stay on screen for as long as its segment lasts.
                too_long = seconds > MAX_SECONDS and (token.is_timed or not is_one_segment)
                if lines > most_lines or too_long or self._must_break[last]:
                    break
                base_cost += self._pause_costs[last]
            is_one_segment &= not token.ends_segment
            emptiness = 1 - (self._ends[last + 1] - column) / (most_lines * self._line_width)
            cost = base_cost + self._break_costs[last + 1]
            cost += _COST_OF_EMPTINESS * emptiness * emptiness
            if seconds < _BRIEF_SECONDS:
                cost += _COST_OF_BREVITY * (_BRIEF_SECONDS - seconds)
            costs.append(cost)
        return costs

    def _line_end(self, first: int, indent: int = 0) -> int:
        """Returns the furthest position at which a line that starts at `first` may end."""
        limit = self._starts[first] + self._line_width - indent
        reach = bisect_right(self._ends, limit, lo=first + 1) - 1
        # Every line gets a token even if it is too wide, but a speaker's label may stand alone.
        return reach if indent else max(reach, first + 1)

    def _lines(self, first: int, after: int) -> list[str]:
        """Wraps a caption into the fewest lines, preferring punctuation and even lengths."""

        @cache
        def best(start: int, indent: int) -> tuple[int, float, tuple[int, ...]]:
            reach = self._line_end(start, indent)
            if reach >= after:
                return 1, self._line_cost(start, after, indent), (after,)
            options = []
            for end in range(min(start + 1, reach), reach + 1):
                lines, cost, ends = best(end, 0)
                cost += self._break_costs[end] + self._line_cost(start, end, indent)
                options.append((lines + 1, cost, (end, *ends)))
            return min(options)

        breaks = pairwise([first, *best(first, self._label_width)[2]])
        return ["".join(token.text for token in self._tokens[a:b]).rstrip() for a, b in breaks]

    def _line_cost(self, start: int, end: int, indent: int) -> float:
        # A sum of squares is smallest when the lines are equally long.
        columns = indent + self._ends[end] - self._starts[start]
        return _COST_OF_IMBALANCE * (columns / self._line_width) ** 2


def _break_cost(before: Token, after: Token) -> float:
    pause = after.start - before.end
    if ends_a_sentence(before.text):
        return _BREAK_AFTER_SENTENCE
    if ends_a_phrase(before.text):
        return _BREAK_AFTER_CLAUSE
    if pause >= _PAUSE_SECONDS:
        return _BREAK_IN_PAUSE - min(pause, 1)
    if before.ends_segment:
        return _BREAK_AFTER_SEGMENT
    is_short = len(before.text) <= 4 and before.text.endswith(" ")
    return _BREAK_IN_PHRASE + _BREAK_AFTER_SHORT_WORD * is_short
