"""Common Voice's TSV, and any other CSV or TSV whose column of media is known."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Self

from omnispool.datasets.files import DataFile, open_stream
from omnispool.datasets.rows import DatasetRow, WrongColumns
from omnispool.errors import Refusal
from omnispool.ingestions.csv_manifests import DELIMITERS, cells_of, csv_rows
from omnispool.ingestions.manifest_rows import METADATA, Line
from omnispool.ingestions.manifest_text import numbered_lines, text_pieces

NEMOS_COLUMN = "audio_filepath"
_COMMON_VOICES_FOLDER = "clips/"


def usual_column_of(file: DataFile, names: Collection[str]) -> str | None:
    """Returns the name of the media column in a NeMo, Common Voice or Hugging Face table.

    Returns None for any other table, and for one with a `uri` column, which is an ordinary
    manifest.
    """
    if "uri" in map(str.lower, names):
        return None
    if NEMOS_COLUMN in names:
        return NEMOS_COLUMN
    if "path" in names and "sentence" in names and ("client_id" in names or "url" not in names):
        return "path"
    return "file_name" if "file_name" in names and file.name.startswith("metadata.") else None


@dataclass
class TableReader:
    """Implements `Reader`. Every value is text, and a blank cell is null."""

    file: DataFile
    header_line: int
    headings: list[str]
    delimiter: str
    media_column: str
    holds_media: bool = False
    types: dict[str, str] = field(default_factory=dict)

    @classmethod
    def if_it_fits(cls, file: DataFile, head: list[Line], media_column: str | None) -> Self | None:
        widest: list[str] = []
        for number, line in head:
            delimiter = max(DELIMITERS, key=lambda mark: len(cells_of(line, mark)))
            headings = [cell.strip() for cell in cells_of(line, delimiter)]
            names = [each.lower() for each in headings]
            wanted = media_column or usual_column_of(file, names)
            if not wanted and {"uri", "url"}.intersection(names):
                return None
            found = [each for each in headings if wanted and each.lower() == wanted.lower()]
            if found:
                named = list(filter(None, headings))
                if len(set(named)) < len(named):
                    raise WrongColumns("The manifest has two columns of one name.", named)
                types = dict.fromkeys(named, "string")
                return cls(file, number, headings, delimiter, found[0], types=types)
            widest = max(widest, headings, key=len)
        if media_column:
            raise WrongColumns.lacking(media_column, widest)
        return None

    def rows(self, after: int) -> Iterator[DatasetRow]:
        lines = numbered_lines(text_pieces(open_stream(self.file)))
        body = dropwhile(lambda line: line[0] <= self.header_line, lines)
        keys = {
            name: "uri" if name == self.media_column else METADATA + name for name in self.types
        }
        folder = None
        for number, row in csv_rows(body, [keys.get(h, "") for h in self.headings], self.delimiter):
            if isinstance(row, Refusal):
                yield DatasetRow(number, problem=row.message)
            elif (path := row.get("uri")) != self.media_column:  # skips a repeated header
                if folder is None and path:
                    folder = self._folder_of(path)
                columns = {name: row.get(key) for name, key in keys.items()}
                yield DatasetRow(number, path and f"{folder}{path}", columns)

    def _folder_of(self, first_path: str) -> str:
        """Returns "clips/" or "", to be put before each path in the table.

        Common Voice lists only file names, and keeps the files in a `clips/` folder beside the
        table.
        """
        is_bare = self.media_column.lower() == "path" and "/" not in first_path
        return _COMMON_VOICES_FOLDER if is_bare and not self.file.has_neighbour(first_path) else ""
