"""A seekable file whose bytes are fetched a block at a time."""

import io
from collections.abc import Callable
from functools import lru_cache

BLOCK_BYTES = 4 * 1024 * 1024
_CACHED_BLOCKS = 4


class BlockFile(io.RawIOBase):
    """Represents a read-only file for FFmpeg that keeps its latest few blocks."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size = size
        self._position = 0
        self._block = lru_cache(_CACHED_BLOCKS)(
            lambda index: fetch(index * BLOCK_BYTES, min(BLOCK_BYTES, size - index * BLOCK_BYTES))
        )

    def twin(self) -> "BlockFile":
        """Returns the same bytes with a position of their own, for a second reader."""
        return BlockFile(self._size, lambda offset, _: self._block(offset // BLOCK_BYTES))

    def readable(self) -> bool:
        """Says that the file can be read."""
        return True

    def seekable(self) -> bool:
        """Says that the file can be read in any order."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Moves the position, and returns it."""
        target = offset + (0, self._position, self._size)[whence]
        if target < 0:
            return -1  # what FFmpeg expects; it would not survive an exception
        self._position = target
        return target

    def read(self, size: int = -1) -> bytes:
        """Returns up to `size` bytes, fetching the blocks that they lie in."""
        end = self._size if size < 0 else min(self._size, self._position + size)
        pieces = []
        while self._position < end:
            index, start = divmod(self._position, BLOCK_BYTES)
            pieces.append(self._block(index)[start : start + end - self._position])
            self._position += len(pieces[-1])
        return b"".join(pieces)
