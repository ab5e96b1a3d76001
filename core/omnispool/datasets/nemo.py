"""NeMo's JSON Lines: `audio_filepath`, with `offset` and `duration` for a part of that file."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Self

from omnispool.datasets.files import DataFile, open_stream
from omnispool.datasets.rows import MAX_ROW_BYTES, DatasetRow, WrongColumns
from omnispool.datasets.tables import NEMOS_COLUMN, usual_column_of
from omnispool.ingestions.json_manifests import json_values, opens_a_json_array
from omnispool.ingestions.manifest_text import numbered_lines, text_pieces
from omnispool.schemas.requests import MAX_TIME_SECONDS

_ROWS_THAT_SHOW_THE_COLUMNS = 50


@dataclass
class NemoReader:
    """A `Reader` for NeMo's manifests, and for any JSON Lines whose media column is known."""

    file: DataFile
    media_column: str
    holds_media: bool = False
    types: dict[str, str] = field(default_factory=dict)

    @classmethod
    def if_it_fits(cls, file: DataFile, media_column: str | None) -> Self | None:
        first_rows = (row for _, row in islice(_objects_in(file), _ROWS_THAT_SHOW_THE_COLUMNS))
        names = dict.fromkeys(name for row in first_rows if isinstance(row, dict) for name in row)
        if media_column and media_column not in names:
            raise WrongColumns.lacking(media_column, names)
        media_column = media_column or usual_column_of(file, names)
        return cls(file, media_column) if media_column else None

    def rows(self, after: int) -> Iterator[DatasetRow]:
        return (self._row(number, row) for number, row in _objects_in(self.file) if number > after)

    def _row(self, number: int, columns: Any) -> DatasetRow:
        if not isinstance(columns, dict):
            return DatasetRow(
                number, problem=f"It is not a JSON object of under {MAX_ROW_BYTES} bytes."
            )
        media = columns.get(self.media_column)
        row = DatasetRow(number, media if isinstance(media, str) else None, columns)
        if self.media_column == NEMOS_COLUMN or "offset" in columns:
            try:
                offset, duration = (
                    _seconds(columns.get("offset")),
                    _seconds(columns.get("duration")),
                )
            except (TypeError, ValueError, OverflowError):
                row.problem = "Its `offset` and `duration` should be seconds, and not negative."
            else:  # to NeMo, a duration of 0 means "until the end of the file"
                row.start, row.end = (
                    offset or None,
                    round(offset + duration, 6) if duration else None,
                )
        return row


def _objects_in(file: DataFile) -> Iterator[tuple[int, Any]]:
    """Yields the numbered rows of JSON Lines or of a JSON array. An unreadable line gives None."""
    pieces = text_pieces(open_stream(file))
    first = next(pieces, "")
    if opens_a_json_array(first):
        yield from enumerate(json_values(chain([first], pieces)), 1)
        return
    for number, line in numbered_lines(chain([first], pieces)):
        if line.strip(" \t\n\x1a"):
            value = None
            with suppress(ValueError, RecursionError):
                value = json.loads(line) if len(line) < MAX_ROW_BYTES else None
            yield number, value


def _seconds(value: Any) -> float:
    seconds = float(value or 0)
    if not 0 <= seconds <= MAX_TIME_SECONDS:
        raise ValueError
    return seconds
