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
from omnispool.jobs.validation import check_storable, fields_from_text, parse_json
from omnispool.schemas.requests import JobOptions

Line = tuple[int, str]
Row = tuple[int, dict[str, Any] | Refusal]

HEADER_WITHIN_LINES = 50
_MAX_LINES_IN_A_ROW = 500
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_FIELDS = ("uri", *JobOptions.model_fields)
_ANY_CASE = ("task", "priority", "channels")

csv.field_size_limit(MAX_LINE_CHARACTERS)


def _bad_row(reason: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, reason)


def read_manifest(file: io.BufferedReader) -> Iterator[Row]:
    """Each row's first line, with its fields or with what is wrong with it."""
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
    if heading.lower().startswith("metadata."):
        return f"metadata.{heading[9:]}"
    plain = re.sub(r"[\s-]+", "_", heading.lower())
    return plain if plain in _FIELDS else heading


def _header(line: str) -> tuple[list[str], str] | None:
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
        close = difflib.get_close_matches(name.lower(), _FIELDS, 1, 0.85)
        if close and name not in _FIELDS and not name.startswith("metadata."):
            raise PermanentFault(
                Code.INVALID_MANIFEST,
                f"Is the manifest's column `{name}` meant to be `{close[0]}`? If it is a note "
                f"of your own, call it `metadata.{name}`.",
            )
    # Any other column is the user's own, and is kept with the job.
    ours = (*_FIELDS, "")
    return [
        c if c in ours or c.startswith("metadata.") else f"metadata.{c}" for c in columns
    ], delimiter


def _csv_rows(lines: Iterator[Line], columns: list[str], delimiter: str) -> Iterator[Row]:
    returned: deque[Line] = deque()
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        while len(taken) < _MAX_LINES_IN_A_ROW and (
            line := returned.popleft() if returned else next(lines, None)
        ):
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
    notes = {name[9:]: texts.pop(name) for name in list(texts) if name.startswith("metadata.")}
    for name in texts.keys() & _ANY_CASE:
        texts[name] = texts[name].lower()
    for name in texts.keys() & {"temperature", "timeout"}:
        if re.fullmatch(r"0,\d+|\d+,(\d{1,2}|\d{4,})", texts[name]):  # 1,500 could be either
            texts[name] = texts[name].replace(",", ".")
    fields = fields_from_text(texts)
    if notes and isinstance(fields.setdefault("metadata", {}), dict):
        fields["metadata"] |= notes
    return fields
