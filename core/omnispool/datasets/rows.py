"""A data set's rows, as the reader of every format gives them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from omnispool.errors import Code, PermanentFault

# A row fails if its columns, not counting the media, are larger than this in total.
MAX_ROW_BYTES = 1024 * 1024
ROW_TOO_LARGE = f"Its columns take more than {MAX_ROW_BYTES} bytes, besides the media."


class Member(msgspec.Struct, omit_defaults=True):
    """Says where a row's media lies inside its file. An ingestion's items store it as JSON.

    In a tar archive the place is a range of bytes. Parquet compresses its values together, so the
    place is a row of a row group, and `length` is only the mean size of that group's media.
    """

    # Names the row uniquely within the file. It ends with the media's original file name, if any.
    label: str
    length: int
    offset: int | None = None
    row_group: int | None = None
    row: int = 0  # counted from 0, within the row group
    # The path or URL to read the media from if the row turns out to hold no bytes.
    path: str | None = None
    file: str = ""  # the URI of the data set's file, filled in by the reader's caller


@dataclass
class DatasetRow:
    number: int  # its line or place in the file, counted from 1
    media: str | Member | None = None  # a string is a path or a URL
    columns: dict[str, Any] = field(default_factory=dict)  # with values that JSON can hold
    start: float | None = None
    end: float | None = None
    # The error message, if the row is invalid and gets no job.
    problem: str | None = None


class Reader(Protocol):
    """Reads one file. It raises a PermanentFault where the file is too damaged to go on."""

    holds_media: bool
    # Maps each column to its type's name (see `column_types`), if the file format declares types.
    types: dict[str, str]

    def rows(self, after: int) -> Iterator[DatasetRow]:
        """Yields the rows in order. It may leave out those up to the number `after`."""


class WrongColumns(PermanentFault):
    """The request does not fit the data set's columns, so no row can be done."""

    def __init__(self, problem: str, names: Iterable[str]) -> None:
        super().__init__(Code.INVALID_MANIFEST, f"{problem} It has: {', '.join(names)[:1000]}.")

    @classmethod
    def lacking(cls, name: str, names: Iterable[str]) -> "WrongColumns":
        return cls(f"The manifest has no column {name[:100]!r}.", names)


def damaged(problem: str) -> PermanentFault:
    return PermanentFault(Code.INVALID_MANIFEST, problem)
