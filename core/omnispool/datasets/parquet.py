"""Parquet, with paths, URLs or the media's bytes in a column.

A small file can unpack to any size, so it is parsed in a limited process. The process has no
credentials, and gets a local file with only the byte ranges that it needs.
"""

import json
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import msgspec

from omnispool.datasets import parquet_parsing as parsing
from omnispool.datasets.files import BLOCK_BYTES, DataFile
from omnispool.datasets.rows import (
    ROW_TOO_LARGE,
    DatasetRow,
    Member,
    WrongColumns,
    damaged,
)
from omnispool.errors import PermanentFault
from omnispool.runtime.limited_processes import Limits, OverLimit, call_in_limited_process

_LIMITS = Limits(cpu_seconds=300, memory_bytes=6 * 1024**3)
_MAX_FOOTER_BYTES = 256 * 1024**2
_TRAILER = struct.Struct("<I4s")  # the footer's length, and the magic


class ParquetReader:
    """Implements `Reader`. Listing the rows leaves the media's bytes unread."""

    def __init__(self, file: DataFile, media_column: str | None) -> None:
        self._file = file
        self._footer = tempfile.NamedTemporaryFile()  # noqa: SIM115 (it goes with this object)
        self._fetch_footer()
        found = self._parse(parsing.describe, media_column)
        self._layout = layout = msgspec.convert(found, parsing.Layout)
        if media_column and layout.media_column is None:
            raise WrongColumns.lacking(media_column, layout.names)
        if layout.media_column is None:
            problem = "Set `columns.media` to the manifest's one column of paths, URLs or bytes."
            raise WrongColumns(problem, layout.names)
        self.types = layout.types
        self.holds_media = any(group.media for group in layout.groups)

    def rows(self, after: int) -> Iterator[DatasetRow]:
        first = 1
        for index, group in enumerate(self._layout.groups):
            if first + group.rows - 1 > after:
                yield from self._rows_of(index, first)
            first += group.rows

    def _rows_of(self, index: int, first: int) -> Iterator[DatasetRow]:
        group = self._layout.groups[index]
        with tempfile.NamedTemporaryFile() as lines:
            with self._local_copy(group.others) as copy:
                try:
                    self._parse(parsing.write_rows, self._column, copy, index, lines.name)
                except PermanentFault as fault:
                    # Only this row group's rows fail, since the other groups may be undamaged.
                    problem = f"Its row group ({index + 1}) is damaged. {fault.message}"
                    yield from (DatasetRow(first + n, problem=problem) for n in range(group.rows))
                    return
            for place, line in enumerate(lines):
                path, columns = json.loads(line)
                row = DatasetRow(first + place, path, columns or {})
                row.problem = ROW_TOO_LARGE if columns is None else None
                if group.media:
                    name = PurePosixPath(path or "").name[-100:].lstrip(".")
                    label, length = f"{row.number}/{name}".rstrip("/"), group.media[1] // group.rows
                    row.media = Member(label, length, row_group=index, row=place, path=path)
                yield row

    def copy_media(self, row_group: int, rows: list[int], target: IO[bytes]) -> list[int | None]:
        """Writes these rows' media end to end, and returns each length, or None for a null."""
        chunk = self._layout.groups[row_group].media
        with self._local_copy([chunk] if chunk else []) as copy:
            arguments = (self._column, copy, row_group, rows, target.name)
            lengths: list[int | None] = self._parse(parsing.write_media, *arguments)
        return lengths

    @property
    def _column(self) -> str | None:
        return self._layout.media_column

    def _fetch_footer(self) -> None:
        size = self._file.size
        trailer = self._file.read(max(0, size - _TRAILER.size), _TRAILER.size)
        length, magic = _TRAILER.unpack(trailer.rjust(_TRAILER.size))
        if magic != b"PAR1" or length + _TRAILER.size > min(size, _MAX_FOOTER_BYTES):
            raise damaged("It does not end as Parquet does, so it is cut off, or something else.")
        self._copy(size - _TRAILER.size - length, length, self._footer)
        self._footer.write(trailer)
        self._footer.flush()

    @contextmanager
    def _local_copy(self, ranges: list[parsing.Range]) -> Iterator[str]:
        """Copies these byte ranges into a sparse temporary file, and yields its path."""
        with tempfile.NamedTemporaryFile() as copy:
            copy.truncate(self._file.size)
            for offset, length in ranges:
                if 0 <= offset <= offset + length <= self._file.size:
                    copy.seek(offset)
                    self._copy(offset, length, copy)
            copy.flush()
            yield copy.name

    def _copy(self, offset: int, length: int, target: IO[bytes]) -> None:
        for start in range(offset, offset + length, 4 * BLOCK_BYTES):
            target.write(self._file.read(start, min(4 * BLOCK_BYTES, offset + length - start)))

    def _parse(self, function: Callable[..., parsing.Parsed], *arguments: Any) -> Any:
        try:
            value, problem = call_in_limited_process(
                _LIMITS, function, self._footer.name, *arguments
            )
        except OverLimit:
            problem = "it takes too much memory or time. Save it with smaller row groups"
        if problem:
            raise damaged(f"It cannot be read as Parquet ({problem}).")
        return value
