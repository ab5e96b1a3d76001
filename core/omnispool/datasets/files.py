"""The files of a data set, wherever they are stored, and which files of a folder belong to one."""

import io
from typing import Any, Protocol

SHARD_ENDINGS = (".parquet", ".tar")
TEXT_ENDINGS = (".jsonl", ".ndjson", ".json", ".tsv", ".csv", ".jsonl.gz", ".json.gz")
BLOCK_BYTES = 4 * 1024 * 1024


class DataFile(Protocol):
    """One version of a file, which is read by byte range."""

    name: str  # without its folder
    size: int

    def read(self, offset: int, length: int) -> bytes:
        """Returns this range, or as much of it as there is."""

    def has_neighbour(self, path: str) -> bool:
        """Says whether a file exists at this path, which is relative to this file's folder."""


def is_data_file(name: str, endings: tuple[str, ...]) -> bool:
    """Says whether a file holds rows. By convention, paths like `_meta/` and `.cache/` do not."""
    is_hidden = any(segment.startswith((".", "_")) for segment in name.split("/"))
    return name.lower().endswith(endings) and not is_hidden


class RangeStream(io.RawIOBase):
    """A seekable stream that reads at least a block at a time."""

    def __init__(self, file: DataFile, block_bytes: int = BLOCK_BYTES) -> None:
        self._file, self._block_bytes = file, block_bytes
        self._position = self._block_start = 0
        self._block = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        # TextIOWrapper reads 8 kB at a time and bypasses BufferedReader's buffer. The block is kept
        # here so that each such read is not a request to S3.
        if not 0 <= self._position - self._block_start < len(self._block):
            length = max(self._block_bytes, min(len(buffer), BLOCK_BYTES))
            self._block_start, self._block = self._position, self._file.read(self._position, length)
        start = self._position - self._block_start
        data = self._block[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_stream(file: DataFile) -> io.BufferedReader:
    return io.BufferedReader(RangeStream(file))
