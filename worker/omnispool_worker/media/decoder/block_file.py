"""A seekable file whose bytes are fetched a block at a time."""

import io
from collections.abc import Callable
from dataclasses import dataclass

BLOCK_BYTES = 4 * 1024 * 1024
SMALL_BLOCK_BYTES = 64 * 1024
_CACHED_BYTES = 4 * BLOCK_BYTES
# During a sequential read, a fetch grows to this share of the bytes read so far. Few of the fetched
# bytes are then wasted if the reader stops or jumps.
_READ_AHEAD_SHARE = 0.25


@dataclass(frozen=True)
class _Block:
    offset: int
    data: bytes
    run_start: int  # the offset at which the sequential read that reached this block began


class BlockFile(io.RawIOBase):
    """A read-only file for FFmpeg that caches its latest few blocks."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.size = size
        self._position = 0
        self._fetch = fetch
        self._least_bytes = BLOCK_BYTES
        self._blocks: list[_Block] = []  # most recently used first

    def expect_jumps(self) -> None:
        """Makes blocks start small, for a reader that needs only some of the file."""
        self._least_bytes = SMALL_BLOCK_BYTES

    def part(self, start: int, end: int | None = None, header: bytes = b"") -> "BlockFile":
        """Returns a range of the bytes as a file of its own, with `header` put in front."""
        return _Part(self, start, self.size if end is None else end, header)

    def read_at(self, offset: int, length: int) -> bytes:
        """Returns up to `length` bytes from this offset, and leaves the position alone."""
        end = min(self.size, offset + length)
        pieces = []
        while offset < end:
            block = self._block_with(offset)
            pieces.append(block.data[offset - block.offset : end - block.offset])
            offset += len(pieces[-1])
        return b"".join(pieces)

    def _block_with(self, offset: int) -> _Block:
        for index, block in enumerate(self._blocks):
            if block.offset <= offset < block.offset + len(block.data):
                self._blocks.insert(0, self._blocks.pop(index))
                return block
        start = offset - offset % self._least_bytes
        before = (block for block in self._blocks if block.offset + len(block.data) == start)
        run_start = next((block.run_start for block in before), start)
        ahead = int((start - run_start) * _READ_AHEAD_SHARE)
        length = min(BLOCK_BYTES, max(self._least_bytes, ahead - ahead % self._least_bytes))
        block = _Block(start, self._fetch(start, min(length, self.size - start)), run_start)
        self._blocks.insert(0, block)
        while sum(len(each.data) for each in self._blocks) > _CACHED_BYTES:
            self._blocks.pop()
        return block

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (0, self._position, self.size)[whence]
        if target < 0:
            # FFmpeg expects a failed seek to return -1, and would not survive an exception.
            return -1
        self._position = target
        return target

    def read(self, size: int = -1) -> bytes:
        """Returns up to `size` bytes, fetching the blocks that they lie in."""
        data = self.read_at(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data


class _Part(BlockFile):
    """A range of another file. It reads through that file's cache, and has none of its own."""

    def __init__(self, whole: BlockFile, start: int, end: int, header: bytes) -> None:
        self.size, self._position = len(header) + end - start, 0
        # Refer to the underlying file directly, so that parts of parts don't nest ever deeper.
        if isinstance(whole, _Part) and not whole._header:
            start += whole._start
            whole = whole._whole
        self._whole: BlockFile = whole
        self._start: int = start
        self._header: bytes = header

    def read_at(self, offset: int, length: int) -> bytes:
        end = min(self.size, offset + length)
        first = max(offset, len(self._header))
        rest = self._whole.read_at(self._start + first - len(self._header), end - first)
        return self._header[offset:end] + rest
