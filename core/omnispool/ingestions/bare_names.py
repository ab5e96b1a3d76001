"""Deciding whether a bare name in a manifest is a job option or the user's own data.

A bare name is a column or key that has an option's name without `job.` before it. A column `start`
may hold the second to read from, or the date of a meeting. Only its values can tell, so all of a
manifest's rows are counted before the first is used.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.ingestions.clock_times import RANGE_OPTIONS, vote_for_a_range
from omnispool.ingestions.manifest_rows import (
    BARE,
    METADATA,
    has_the_name_of,
    option_named_by,
    without_conflicts,
)
from omnispool.ingestions.option_values import could_mean_yes, fits
from omnispool.jobs.options import JOB_OPTIONS, ValueKind, options_of_kind

_FLAGS = options_of_kind(ValueKind.FLAG)
# Ignoring a request for redaction would leak data. So in a column with one of these names, a value
# such as `yes` or `PII` is never treated as the user's own metadata.
_REDACTION_OPTIONS = ("redact", "redact_audio")


@dataclass(frozen=True)
class _Cell:
    """One value in a column that is named like a job option but lacks the `job.` prefix."""

    heading: str
    option: str
    value: Any
    # True for a JSON key that is spelt exactly like the option. Other keys, and CSV columns, need
    # the `job.` prefix to set an option.
    may_set_the_option: bool

    @property
    def column(self) -> tuple[str, bool]:
        """Gives one key for all spellings of a name, since JSON rows may spell it many ways."""
        return self.option, self.may_set_the_option

    @property
    def is_blank(self) -> bool:
        return self.value is None or (isinstance(self.value, str) and not self.value.strip())

    @property
    def is_flag_or_count(self) -> bool:
        """Says whether the value is a 0 or 1 under a flag's name, which could also be a count."""
        is_bit = self.value in (0, 1, "0", "1") and not isinstance(self.value, bool)
        return is_bit and self.option in _FLAGS and not self.asks_for_redaction

    @property
    def asks_for_redaction(self) -> bool:
        return (
            self.option in _REDACTION_OPTIONS
            and has_the_name_of(self.heading, self.option)
            and could_mean_yes(self.value)
        )


@dataclass
class _Column:
    """Counts how many of a column's values are valid for the job option of the same name."""

    fitting: int = 0
    unfitting: int = 0
    # The line number and cell of the first value that is valid for the option, for error messages.
    example: tuple[int, _Cell] | None = None
    asks_for_redaction: bool = False
    # The line number and cell of the first value written like 1:30 or 0:01:30.
    clock_example: tuple[int, _Cell] | None = None
    votes_for_a_range: int = 0

    def add(self, line: int, cell: _Cell) -> None:
        self.asks_for_redaction |= cell.asks_for_redaction
        if cell.option in RANGE_OPTIONS and (vote := vote_for_a_range(cell.value)) is not None:
            self.clock_example = self.clock_example or (line, cell)
            self.votes_for_a_range += vote
        if not (cell.asks_for_redaction or fits(cell.option, cell.value)):
            self.unfitting += 1
            return
        self.example = self.example or (line, cell)
        self.fitting += not cell.is_flag_or_count

    @property
    def fits_the_option(self) -> bool:
        """Says whether the column's values suit the option of the same name.

        One valid value is enough, except for a flag, since `no` or `F` can be in any column. A flag
        must ask for redaction, or have as many valid values (0 and 1 aside) as invalid ones.
        """
        if self.example is None:
            return False
        is_flag = self.example[1].option in _FLAGS
        return self.asks_for_redaction or not is_flag or self.fitting >= self.unfitting


class BareNames:
    """Decides a manifest's bare names. Call `count` for every row, `check`, and then `settle`."""

    def __init__(self, is_json: bool) -> None:
        self._is_json = is_json
        self._columns: dict[tuple[str, bool], _Column] = defaultdict(_Column)

    def count(self, line: int, row: dict[str, Any]) -> None:
        for cell in self._cells(row):
            if not cell.is_blank:
                self._columns[cell.column].add(line, cell)

    def check(self) -> None:
        """Refuses the manifest if a column looks meant as an option but lacks the `job.` prefix."""
        examples = [
            column.example
            for (_, may_set_the_option), column in self._columns.items()
            if column.example and column.fits_the_option and not may_set_the_option
        ]
        examples += self._range_of_clock_times()
        if examples:
            advice = " ".join(_advice(line, cell) for line, cell in examples)
            raise PermanentFault(Code.INVALID_MANIFEST, advice)

    def _range_of_clock_times(self) -> list[tuple[int, _Cell]]:
        """Returns example cells if the `start` and `end` columns seem to be offsets in a recording.

        They could also be times of day. Some values, such as 00:05:00, can be either, so the
        majority of the values decides.
        """
        with_times = [
            (option, column)
            for (option, _), column in self._columns.items()
            if option in RANGE_OPTIONS and (column.example or column.clock_example)
        ]
        is_a_pair = {option for option, _ in with_times} == set(RANGE_OPTIONS)
        # Skip a column that has values in plain seconds, which is already known to be the option.
        clocks = [column for _, column in with_times if not column.fits_the_option]
        if not is_a_pair or sum(column.votes_for_a_range for column in clocks) <= 0:
            return []
        return [column.clock_example for column in clocks if column.clock_example]

    def settle(self, row: dict[str, Any]) -> dict[str, Any]:
        """Renames each of the row's `bare.NAME` keys to the job option's name or `metadata.NAME`.

        Raises a Refusal if an option then has two values.
        """
        names = {
            BARE + cell.heading: cell.option if self._is_option(cell) else METADATA + cell.heading
            for cell in self._cells(row)
        }
        if not names:
            return row
        return without_conflicts((names.get(name, name), value) for name, value in row.items())

    def _cells(self, row: dict[str, Any]) -> Iterator[_Cell]:
        for name, value in row.items():
            heading = name.removeprefix(BARE)
            if heading != name and (option := option_named_by(heading)):
                yield _Cell(heading, option, value, self._is_json and heading == option)

    def _is_option(self, cell: _Cell) -> bool:
        if not cell.may_set_the_option or cell.is_blank:
            return cell.may_set_the_option and cell.value is None
        column_fits = self._columns[cell.column].fits_the_option
        if cell.option in _FLAGS and not cell.asks_for_redaction:
            return isinstance(cell.value, bool) or (column_fits and fits(cell.option, cell.value))
        # If the column is the option, so is an invalid value in it, which then fails its row.
        return column_fits


def _advice(line: int, cell: _Cell) -> str:
    heading, option = cell.heading[:100], JOB_OPTIONS[cell.option]
    choices = f" (it takes {', '.join(option.choices)})" if option.choices else ""
    return (
        f"Is the manifest's {heading!r}, as on line {line}, meant to be `job.{option.name}`? Write "
        f"that for the option{choices}, or `metadata.{heading}` for a note of your own."
    )
