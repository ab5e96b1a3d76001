"""Pairs a script's words with those that were heard, in roughly linear time.

A pin is an anchor: a run of words that was heard, and that occurs only once in the script. The
match grows outwards from each pin, for as long as the words are alike.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rapidfuzz.fuzz import ratio

Pair = tuple[int, int]  # the index of a word in the script, and of one that was heard
Cell = tuple[float, tuple[Pair, ...]]  # an alignment's score, and its pairs

_WORDS_OF_A_PIN = 4
# After a mismatch, this many words of each text are searched for where the two agree again. An
# anchor (pin) with no other within this many words is dropped.
_WORDS_AT_A_TIME = 24
_ALIKE_PERCENT = 65


def match_words(script: Sequence[str], heard: Sequence[str]) -> list[Pair]:
    """Returns (script index, heard index) pairs, with both indices in increasing order."""
    pairs: list[Pair] = []
    for before, after in pairwise([(-1, -1), *_pins(script, heard), (len(script), len(heard))]):
        written, said = range(before[0] + 1, after[0]), range(before[1] + 1, after[1])
        forward = list(_grown(script, heard, written, said))
        if forward:
            written, said = range(forward[-1][0] + 1, after[0]), range(forward[-1][1] + 1, after[1])
        backward = list(_grown(script, heard, written[::-1], said[::-1]))
        pairs += [*forward, *reversed(backward), after]
    return pairs[:-1]


def _runs(words: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(words[offset:] for offset in range(_WORDS_OF_A_PIN)), strict=False))


def _pins(script: Sequence[str], heard: Sequence[str]) -> list[Pair]:
    runs = _runs(script)
    counts = Counter(runs)
    # If a passage was read aloud twice, match the last reading, which is the corrected one.
    last_heard = {run: index for index, run in enumerate(_runs(heard))}
    candidates = [
        (index, last_heard[run])
        for index, run in enumerate(runs)
        if counts[run] == 1 and run in last_heard
    ]
    chain = _longest_rising(candidates)
    # Drop anchors with no other nearby. They are probably stock phrases that matched by chance.
    return [
        pin
        for index, pin in enumerate(chain)
        if any(_are_close(pin, other) for other in chain[max(0, index - 1) : index + 2])
    ]


def _are_close(one: Pair, other: Pair) -> bool:
    return 0 < max(abs(one[0] - other[0]), abs(one[1] - other[1])) <= _WORDS_AT_A_TIME


def _longest_rising(pairs: list[Pair]) -> list[Pair]:
    """Returns the longest subsequence of `pairs` that is in order in the transcript as well.

    `pairs` holds (script index, transcript index), in script order. This uses patience sorting.
    """
    tails: list[int] = []
    previous: list[int | None] = []
    for index, (_, place) in enumerate(pairs):
        pile = bisect_left(tails, place, key=lambda tail: pairs[tail][1])
        previous.append(tails[pile - 1] if pile else None)
        tails[pile : pile + 1] = [index]
    chain, link = [], tails[-1] if tails else None
    while link is not None:
        chain.append(pairs[link])
        link = previous[link]
    return chain[::-1]


def _grown(
    script: Sequence[str], heard: Sequence[str], written: range, said: range
) -> Iterator[Pair]:
    """Yields the indices of matching words, walking both ranges until the texts diverge."""
    while written and said:
        if script[written[0]] == heard[said[0]]:
            found = [(0, 0)]
        else:
            ahead = [script[index] for index in written[:_WORDS_AT_A_TIME]]
            found = _best_opening(ahead, [heard[index] for index in said[:_WORDS_AT_A_TIME]])
        if not found:
            return
        yield from ((written[row], said[column]) for row, column in found)
        written, said = written[found[-1][0] + 1 :], said[found[-1][1] + 1 :]


def _best_opening(written: list[str], said: list[str]) -> list[Pair]:
    """Finds the best alignment of a prefix of `written` with a prefix of `said`.

    Returns the index pairs of its similar words, or [] if no alignment has a positive score.
    """
    row: list[Cell] = [(-column, ()) for column in range(len(said) + 1)]
    best: Cell = (0, ())
    for down, word in enumerate(written):
        above, row = row, [(row[0][0] - 1, ())]
        for across, other in enumerate(said):
            score, pairs = above[across]
            if ratio(word, other) >= _ALIKE_PERCENT:
                # A long word scores more, since it is less likely to match by chance.
                cell = (score + 1 + min(len(word), 8) / 4, (*pairs, (down, across)))
            else:
                score, pairs = max(above[across], above[across + 1], row[across])
                cell = (score - 1, pairs)
            row.append(cell)
            best = max(best, cell)
    return list(best[1])
