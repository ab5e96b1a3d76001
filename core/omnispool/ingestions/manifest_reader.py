"""The rows of a CSV or JSON Lines manifest, as people and spreadsheets save them. Pure."""

import csv
import difflib
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.ingestions.manifest_text import MAX_LINE_CHARACTERS, numbered_lines
from omnispool.jobs.options import FIRST_RELEASE_OPTIONS, JOB_OPTIONS, ValueKind, options_of_kind
from omnispool.jobs.validation import check_storable, fields_from_text, parse_json

Line = tuple[int, str]
Row = tuple[int, dict[str, Any] | Refusal]

HEADER_WITHIN_LINES = 50
_MAX_LINES_IN_A_ROW = 500
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_METADATA = "metadata."
_BARE_COLUMNS = {"uri", *FIRST_RELEASE_OPTIONS}
# Later options need a prefix, because a column with the bare name has always been metadata.
_FIELD_OF_COLUMN = {name: name for name in _BARE_COLUMNS} | {
    f"job.{name}": name for name in JOB_OPTIONS if name not in _BARE_COLUMNS
}
_CHOICES = options_of_kind(ValueKind.CHOICE)
_NUMBERS = options_of_kind(ValueKind.NUMBER)
_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(\d{1,2}|\d{4,})")  # 1,500 could be either

csv.field_size_limit(MAX_LINE_CHARACTERS)


def _bad_row(reason: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, reason)


def read_manifest(file: io.BufferedReader) -> Iterator[Row]:
    """Yields each row's line number, with its fields or with what is wrong with it."""
    lines = numbered_lines(file)
    head = list(islice(lines, HEADER_WITHIN_LINES))
    for index, (_, line) in enumerate(head):
        if line.lstrip().startswith("{"):
            return _json_rows(chain(head, lines))
        if header := _header(line):
            return _csv_rows(chain(head[index + 1 :], lines), *header)
        if re.match(r'\s*"?(s3|https?)://', line):
            if any(_header(later) for _, later in head[index:]):
                continue
            return _csv_rows(chain(head[index:], lines), ["uri"], _NO_DELIMITER)  # a bare list
    raise PermanentFault(
        Code.INVALID_MANIFEST,
        f"The manifest's first {HEADER_WITHIN_LINES} lines hold neither a CSV header with a `uri` "
        'column nor a JSON Lines row such as {"uri": "s3://bucket/key"}.',
    )


def _json_rows(lines: Iterator[Line]) -> Iterator[Row]:
    for number, line in lines:
        if line.strip(" \t\n\x1a"):
            try:
                if len(line) >= MAX_LINE_CHARACTERS:
                    raise _bad_row(f"It is longer than {MAX_LINE_CHARACTERS} characters.")
                row = parse_json(line, "row")
                yield number, row if isinstance(row, dict) else _bad_row("It is not a JSON object.")
            except Refusal as refusal:
                yield number, refusal


def _column(heading: str) -> str:
    heading = heading.strip()
    if heading.lower().startswith(_METADATA):
        return _METADATA + heading[len(_METADATA) :]
    plain = re.sub(r"[\s-]+", "_", heading.lower())
    return plain if plain in _FIELD_OF_COLUMN else heading


def _header(line: str) -> tuple[list[str], str] | None:
    """Returns the field of each column, and the delimiter, if this line is a header."""
    found = []
    for delimiter in _NO_DELIMITER + _DELIMITERS:
        with suppress(csv.Error):
            headings = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            columns = list(map(_column, headings))
            if "uri" in columns:
                found.append((columns, delimiter))
    if not found:
        return None
    columns, delimiter = max(found, key=lambda header: len(header[0]))
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise PermanentFault(Code.INVALID_MANIFEST, f"The manifest has two `{name}` columns.")
    return list(map(_field_of, columns)), delimiter


def _field_of(column: str) -> str:
    if column in _FIELD_OF_COLUMN:
        return _FIELD_OF_COLUMN[column]
    if not column or column.startswith(_METADATA):
        return column
    has_prefix = column.lower().startswith("job.")
    alike = [name for name in _FIELD_OF_COLUMN if name.startswith("job.") == has_prefix]
    close = difflib.get_close_matches(column.lower(), alike, 1, 0.85)
    if close:
        raise PermanentFault(
            Code.INVALID_MANIFEST,
            f"Is the manifest's column `{column}` meant to be `{close[0]}`? If it is a note "
            f"of your own, call it `metadata.{column}`.",
        )
    return _METADATA + column  # the user's own, which is kept with the job


def _csv_rows(lines: Iterator[Line], columns: list[str], delimiter: str) -> Iterator[Row]:
    returned: deque[Line] = deque()
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        while len(taken) < _MAX_LINES_IN_A_ROW:
            line = returned.popleft() if returned else next(lines, None)
            if line is None:
                return
            taken.append(line)
            yield line[1]

    while True:
        taken.clear()
        try:
            cells = next(
                csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True), None
            )
            if cells is None:
                return
            if len(taken[-1][1]) >= MAX_LINE_CHARACTERS:
                raise csv.Error("it is too long")
            cells = [cell.strip(" \t\n\xa0\u200b\x1a") for cell in cells]
            is_header = "://" not in taken[0][1] and "uri" in map(_column, cells)
            if any(cells) and not is_header:
                yield taken[0][0], _fields(columns, cells)
        except (csv.Error, Refusal) as error:
            if isinstance(error, csv.Error):
                # A quote that never closes must not swallow the rows after it.
                returned.extendleft(reversed(taken[1:]))
                error = _bad_row(f"It cannot be read as CSV; check its quotes ({error}).")
            yield taken[0][0], error


def _fields(columns: list[str], cells: list[str]) -> dict[str, Any]:
    if any(cells[len(columns) :]):
        raise _bad_row("It has more cells than the header. Quote a value that holds the separator.")
    texts = {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
    if "\n" in texts.get("uri", ""):
        raise csv.Error("its uri runs over several lines")
    check_storable(texts, None)
    own_columns = [name for name in texts if name.startswith(_METADATA)]
    notes = {name.removeprefix(_METADATA): texts.pop(name) for name in own_columns}
    for name in texts.keys() & _CHOICES:
        texts[name] = texts[name].lower()
    for name in texts.keys() & _NUMBERS:
        if _DECIMAL_COMMA.fullmatch(texts[name]):
            texts[name] = texts[name].replace(",", ".")
    fields = fields_from_text(texts)
    if notes and isinstance(fields.setdefault("metadata", {}), dict):
        fields["metadata"] |= notes
    return fields
