"""The rows of a manifest in JSON: one object a line, or an array of any length."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.ingestions.clock_times import in_seconds
from omnispool.ingestions.manifest_rows import Line, Row, bad_row, field_of_name, without_conflicts
from omnispool.ingestions.manifest_text import MAX_LINE_CHARACTERS
from omnispool.ingestions.option_values import fits
from omnispool.jobs.options import JOB_OPTIONS
from omnispool.jobs.validation import check_storable, parse_json

_BETWEEN_VALUES = re.compile(r"[\s,\x1a]*")
_JSON_ARRAY = re.compile(r'\s*\[\s*(?:[{\]]|"[^"]*://|$)')
_TOO_LONG = f"longer than {MAX_LINE_CHARACTERS} characters"


def opens_a_json_array(line: str) -> bool:
    return bool(_JSON_ARRAY.match(line))


def json_lines(lines: Iterator[Line]) -> Iterator[Row]:
    """Yields a row for each line that is not blank."""
    for number, line in lines:
        if line.strip(" \t\n\x1a"):
            try:
                if len(line) >= MAX_LINE_CHARACTERS:
                    raise bad_row(f"It is {_TOO_LONG}.")
                yield number, _fields(parse_json(line, "row"))
            except Refusal as refusal:
                yield number, refusal


def json_rows(values: Iterator[Any]) -> Iterator[Row]:
    """Yields a row for each value. They are numbered in order, since all may be on one line."""
    for number, value in enumerate(values, 1):
        try:
            check_storable(value, "row")
            yield number, _fields({"uri": value} if isinstance(value, str) else value)
        except Refusal as refusal:
            yield number, refusal


def json_values(pieces: Iterator[str]) -> Iterator[Any]:
    """Yields each element of a top-level array and each value outside one, in bounded memory."""
    text, place, in_array = "", 0, False
    decoder = json.JSONDecoder()
    for number in count(1):
        while True:
            if len(text) - place < MAX_LINE_CHARACTERS:
                text, place = _topped_up(text[place:], pieces), 0
            place = _BETWEEN_VALUES.match(text, place).end()  # type: ignore[union-attr]
            if text[place : place + 1] == ("]" if in_array else "["):
                place, in_array = place + 1, not in_array
            elif place < len(text) or not text:
                break
        if not text and not in_array:
            return
        try:
            value, place = decoder.raw_decode(text, place)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it cannot be read") if text else "the array never ends"
            message = f"The manifest's JSON breaks off at row {number}, or that is {_TOO_LONG}"
            raise PermanentFault(Code.INVALID_MANIFEST, f"{message} ({reason}).") from None
        yield value


def _topped_up(text: str, pieces: Iterator[str]) -> str:
    parts, length = [text], len(text)
    while length < 2 * MAX_LINE_CHARACTERS and (piece := next(pieces, "")):
        parts.append(piece)
        length += len(piece)
    return "".join(parts)


def _fields(row: Any) -> dict[str, Any]:
    """Returns a row's job fields. Its keys are interpreted like a CSV file's columns."""
    if not isinstance(row, dict):
        raise bad_row("It is not a JSON object.")
    if isinstance(row.get("job"), dict):
        _check_is_a_note(row["job"])
    if all(isinstance(row.get(name), int | float) for name in ("offset", "duration")):
        raise bad_row(
            "Its `offset` and `duration` would only be notes. To read just those seconds, as NeMo "
            'does, set `columns` to {"media": "uri"}. Otherwise call one `metadata.offset`.'
        )
    address = min(
        (key for key in row if key.lower() in ("uri", "url")), key=str.lower, default=None
    )
    values = []
    for key, value in row.items():
        try:
            name = "uri" if key == address else field_of_name(key)
        except PermanentFault as misspelt:
            raise Refusal(Code.UNKNOWN_FIELD, misspelt.message) from None
        values.append((name, in_seconds(name, value)))
    return without_conflicts(values)


def _check_is_a_note(job: dict[str, Any]) -> None:
    """Refuses a row with options nested in a `job` object, where they would have no effect.

    Such an object is stored as the user's metadata. Options need flat keys, such as `job.redact`.
    """
    for name, value in job.items():
        if name not in JOB_OPTIONS or value is None or not str(value).strip():
            continue
        if bool(value) if name == "redact" else fits(name, value):
            raise bad_row(
                f"Its `job` would be a note, and set nothing. Put `job.{name}` beside `uri`, or "
                "call the note `metadata.job`."
            )
