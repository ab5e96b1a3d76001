"""The rows of a CSV or TSV manifest, as people and spreadsheets save them."""

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.ingestions.clock_times import in_seconds
from omnispool.ingestions.manifest_rows import (
    STARTS_WITH_A_URI,
    Line,
    Row,
    bad_row,
    column_name,
    field_of_name,
    without_conflicts,
)
from omnispool.ingestions.manifest_text import MAX_LINE_CHARACTERS
from omnispool.ingestions.object_filter import names_media
from omnispool.ingestions.option_values import value_of_cell
from omnispool.jobs.validation import check_storable

DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"
_MAX_LINES_IN_A_ROW = 500

csv.field_size_limit(MAX_LINE_CHARACTERS)


def cells_of(line: str, delimiter: str) -> list[str]:
    """Returns the cells of one line, or none if it cannot be read."""
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return []


def _columns(headings: list[str]) -> list[str]:
    """Returns the column names. `url` stands for `uri`, unless there is a `uri` column too."""
    columns = list(map(column_name, headings))
    return columns if "uri" in columns else ["uri" if c.lower() == "url" else c for c in columns]


def header_of(line: str) -> tuple[list[str], str] | None:
    """Returns the field of each column, and the delimiter, if this line is a header."""
    readings = ((_columns(cells_of(line, mark)), mark) for mark in NO_DELIMITER + DELIMITERS)
    found = [(columns, delimiter) for columns, delimiter in readings if "uri" in columns]
    if not found:
        return None
    columns, delimiter = max(found, key=lambda header: len(header[0]))
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise PermanentFault(Code.INVALID_MANIFEST, f"The manifest has two {name!r} columns.")
    return list(map(field_of_name, columns)), delimiter


def has_uri_heading(line: str) -> bool:
    """Says whether the line is a header that says `uri`, and not just `url`."""
    return any("uri" in map(column_name, cells_of(line, mark)) for mark in DELIMITERS)


def csv_rows(lines: Iterator[Line], columns: list[str], delimiter: str) -> Iterator[Row]:
    """Yields the rows that follow a header."""
    returned: deque[Line] = deque()
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        while len(taken) < _MAX_LINES_IN_A_ROW:
            line = returned.popleft() if returned else next(lines, None)
            if line is None:
                return
            taken.append(line)
            yield line[1]

    def is_a_row(cells: list[str]) -> bool:
        address = "".join(cells[columns.index("uri") :][:1])
        return bool(STARTS_WITH_A_URI.match(address)) or names_media(address)

    def next_cells() -> list[str] | None:
        reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True)
        if delimiter != "\t":
            return next(reader, None)
        # Spreadsheets quote a TSV's cells, but other programs write quotation marks as plain text.
        # Try quoting first, and just split at tabs if that fails or swallows a later row.
        with suppress(csv.Error):
            cells = next(reader, None)
            if not any(is_a_row(line.split("\t")) for _, line in taken[1:]):
                return cells
        returned.extendleft(reversed(taken[1:]))
        del taken[1:]
        return taken[0][1].split("\t")

    while True:
        taken.clear()
        try:
            cells = next_cells()
            if cells is None:
                return
            if len(taken[-1][1]) >= MAX_LINE_CHARACTERS:
                raise csv.Error("it is too long")
            cells = [cell.strip(" \t\n\xa0\u200b\x1a") for cell in cells]
            if "://" not in taken[0][1] and not is_a_row(cells) and "uri" in _columns(cells):
                _check_later_header(taken[0][0], columns, _columns(cells))
            elif any(cells):
                yield taken[0][0], _fields(columns, cells)
        except (csv.Error, Refusal) as error:
            if isinstance(error, csv.Error):
                # A quote that never closes must not swallow the rows after it.
                returned.extendleft(reversed(taken[1:]))
                error = bad_row(f"It cannot be read as CSV; check its quotes ({error}).")
            yield taken[0][0], error


def _check_later_header(line: int, columns: list[str], headings: list[str]) -> None:
    """Refuses a second header with other columns, as in files that were concatenated.

    The cells under such a header would otherwise be read as the wrong fields.
    """
    if headings.index("uri") != columns.index("uri"):
        return  # the rows under this header will each fail anyway, for a bad `uri`
    fields = map(field_of_name, headings)
    for expected, found in zip_longest(columns, fields, fillvalue=""):
        if found and found.lower() != expected.lower():
            raise PermanentFault(
                Code.INVALID_MANIFEST,
                f"Line {line} of the manifest is a second header, with other columns. Give all "
                "rows the same columns, or make two manifests.",
            )


def _fields(columns: list[str], cells: list[str]) -> dict[str, Any]:
    if any(cells[len(columns) :]):
        raise bad_row("It has more cells than the header. Quote a value that holds the separator.")
    texts = [(name, cell) for name, cell in zip(columns, cells, strict=False) if name and cell]
    if "\n" in dict(texts).get("uri", ""):
        raise csv.Error("its uri runs over several lines")
    check_storable(dict(texts), None)
    values = ((name, value_of_cell(name, text)) for name, text in texts)
    return without_conflicts((name, in_seconds(name, value)) for name, value in values)
