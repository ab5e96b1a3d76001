"""WebDataset's shards: tar archives in which neighbouring files with one stem are one row."""

import io
import json
import re
import tarfile
from collections.abc import Callable, Collection, Iterator
from typing import Any

from omnispool.datasets.files import DataFile, RangeStream
from omnispool.datasets.rows import MAX_ROW_BYTES, ROW_TOO_LARGE, DatasetRow, Member, damaged
from omnispool.ingestions.object_filter import IMAGE_EXTENSIONS, MEDIA_EXTENSIONS
from omnispool.schemas.ingestions import Columns
from omnispool.text import decode_text

# The archive is read in blocks of this size. One block usually covers a row's text files and the
# next tar header, without fetching much of the media.
_BLOCK_BYTES = 6 * 1024
_MAX_FILES_A_ROW = 1000
_TEXT_EXTENSIONS = ("txt", "text", "transcript", "transcription", "caption", "json", "jsn", "cls")
_STEM_AND_FIELD = re.compile(r"(?:\./)*((?:.*/)?[^./]+)\.([^/]+)")


class _HeaderStream(io.BufferedReader):
    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or not 0 <= size <= MAX_ROW_BYTES:
            raise tarfile.ReadError("a header is too large")
        return super().read(size)


class WebDatasetReader:
    """Implements `Reader`. It reads the headers and the text, and skips the media."""

    holds_media = True

    def __init__(self, file: DataFile, columns: Columns) -> None:
        self.types: dict[str, str] = {}
        self._file, self._columns = file, columns
        self._stream = _HeaderStream(RangeStream(file, _BLOCK_BYTES), tarfile.BLOCKSIZE)

    def rows(self, after: int) -> Iterator[DatasetRow]:
        number, stem, row = 0, None, _Sample(self._columns)
        try:
            for name, field, entry in self._fields():
                if name != stem:
                    if stem is not None:
                        yield row.as_row(number, stem)
                    number, stem, row = number + 1, name, _Sample(self._columns)
                row.add(field, entry, self._text_of)
        except tarfile.TarError as error:
            # The row that was being read may be incomplete, so it is not yielded.
            place = f"at or after {stem[:200]!r}" if stem else "at its start"
            raise damaged(f"The archive is cut off or damaged {place} ({error}).") from None
        if stem is not None:
            yield row.as_row(number, stem)

    def _text_of(self, entry: tarfile.TarInfo) -> str:
        self._stream.seek(entry.offset_data)
        return decode_text(self._stream.read(entry.size))

    def _fields(self) -> Iterator[tuple[str, str, tarfile.TarInfo]]:
        """Yields each file's stem, the rest of its name, and its header."""
        self._stream.seek(0)
        with tarfile.open(fileobj=self._stream, mode="r:", errors="replace") as archive:
            while entry := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # tarfile keeps every header
                parts = _STEM_AND_FIELD.fullmatch(entry.name)
                if parts and entry.isreg() and not entry.issparse():
                    yield parts[1], parts[2].lower(), entry
            # tarfile stops silently at a damaged header. At the true end, only zeros remain.
            rest = self._file.read(archive.offset, MAX_ROW_BYTES)
            if not rest or rest.strip(b"\0") or self._file.size > archive.offset + len(rest):
                raise tarfile.ReadError(f"no header at byte {archive.offset}")


class _Sample:
    """Gathers the files of one row."""

    def __init__(self, columns: Columns) -> None:
        self._chosen = columns
        self._media: dict[str, tarfile.TarInfo] = {}
        self._texts: dict[str, str] = {}
        self._text_bytes = 0
        self._problem: str | None = None

    def add(
        self, field: str, entry: tarfile.TarInfo, text_of: Callable[[tarfile.TarInfo], str]
    ) -> None:
        if field in self._media or field in self._texts:
            self._problem = f"It has two files `.{field}`."
        elif len(self._media) + len(self._texts) == _MAX_FILES_A_ROW:
            self._problem = f"It has more than {_MAX_FILES_A_ROW} files."
        elif not _has_extension(field, _TEXT_EXTENSIONS):
            self._media[field] = entry
        elif self._text_bytes + entry.size > MAX_ROW_BYTES:
            self._problem = ROW_TOO_LARGE
        else:
            self._texts[field], self._text_bytes = text_of(entry), self._text_bytes + entry.size

    def as_row(self, number: int, stem: str) -> DatasetRow:
        row = DatasetRow(number, columns={"__key__": stem}, problem=self._problem)
        try:
            row.columns |= self._values()
        except (ValueError, RecursionError) as error:
            row.problem = f"Its JSON or its class cannot be read ({error})."
        fields = self._fields_of_media()
        if len(fields) == 1:
            entry = self._media[fields[0]]
            row.media = Member(f"{stem}.{fields[0]}", entry.size, entry.offset_data)
        elif fields or self._chosen.media:
            has = ", ".join([*self._media, *self._texts])[:200]
            row.problem = f"Set `columns.media` to the one of its files that is the media: {has}."
        return row

    def _fields_of_media(self) -> list[str]:
        if self._chosen.media:
            return [field for field in self._media if field == self._chosen.media.lower()]
        timed = [field for field in self._media if _has_extension(field, MEDIA_EXTENSIONS)]
        return timed or [field for field in self._media if _has_extension(field, IMAGE_EXTENSIONS)]

    def _values(self) -> dict[str, Any]:
        """Returns the row's columns: one for each text file, or for each key of a JSON object."""
        columns: dict[str, Any] = {}
        taken = {"__key__", *self._texts}
        for field, text in self._texts.items():
            is_json = _has_extension(field, ("json", "jsn", "cls"))
            value = json.loads(text) if is_json else text.rstrip("\r\n")
            if not isinstance(value, dict):
                columns[field] = value
                continue
            for key, each in value.items():
                in_full = f"{field}.{key}"
                is_asked_for = in_full in (self._chosen.reference, self._chosen.id)
                columns[in_full if is_asked_for or key in taken or key in columns else key] = each
        return columns


def _has_extension(field: str, extensions: Collection[str]) -> bool:
    return field.rpartition(".")[2] in extensions
