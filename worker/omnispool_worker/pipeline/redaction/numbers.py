"""Finds private numbers in a transcript, and ids that mix letters and digits.

No checksum or format is required, because speech recognition drops and adds digits.
"""

from collections.abc import Iterator

from omnispool_worker.pipeline.redaction import topics
from omnispool_worker.pipeline.redaction.masking import TextRange
from omnispool_worker.pipeline.redaction.runs import Run
from omnispool_worker.pipeline.redaction.symbols import Form

_LONG_DIGITS, _CARD_CODE_DIGITS = 4, 3
# An id is hidden if it has at least this many letters and digits. MP3, B12 and H264 have fewer.
_SHORTEST_ID = 5


def find_numbers(text: str, runs: list[Run]) -> Iterator[TextRange]:
    """Yields long numbers, and short ones that were asked for or may be part of a hidden one."""
    asked = topics.Topic(topics.CODES, text)
    numbers = [run for run in runs if run.digit_count]
    hidden = [_is_private_by_itself(run) for run in numbers]
    may_be_groups = [_may_be_a_group(run) for run in numbers]
    for index, run in enumerate(numbers):
        hidden[index] |= may_be_groups[index] and asked.covers(run.start)
    # A number may be read out in groups of digits, with other talk between them. So hiding spreads
    # forwards and then backwards, from each hidden group to those nearby.
    for order in (range(len(numbers)), reversed(range(len(numbers)))):
        last = None
        for index in order:
            run = numbers[index]
            if last and _distance(last, run) <= topics.REACH_CHARACTERS:
                hidden[index] |= may_be_groups[index]
            if hidden[index] and may_be_groups[index] and not run.is_a_year:
                last = run
    for run, is_hidden in zip(numbers, hidden, strict=True):
        if is_hidden:
            yield from run.ranges()


def _is_private_by_itself(run: Run) -> bool:
    digits = run.digit_count
    if digits >= _LONG_DIGITS:
        return True
    if run.is_a_quantity or any(symbol.form == Form.SCALE for symbol in run.symbols):
        return False
    is_a_bare_code = digits == _CARD_CODE_DIGITS and run.ends_a_clause
    return is_a_bare_code or digits + run.letter_count >= _SHORTEST_ID


def _may_be_a_group(run: Run) -> bool:
    if run.is_a_quantity:
        return False
    if run.digit_count + run.letter_count > 1:
        return True
    # "One" is more often a pronoun than a digit, as in "the blue one".
    is_one = any((each.value, each.form) == ("1", Form.NUMBER_WORD) for each in run.symbols)
    return run.ends_a_clause and not is_one


def _distance(one: Run, other: Run) -> int:
    return max(one.start - other.end, other.start - one.end)
