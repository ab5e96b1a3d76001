"""An S3 object as a file that is read from start to end."""

import io
from typing import Any

from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions.listing import Cursor
from omnispool_scheduler.ingestions.context import IngestionContext

_BLOCK_BYTES = 4 * 1024 * 1024


class _Object(io.RawIOBase):
    """Reads the object by byte range, always from the version that the listing began with."""

    def __init__(self, context: IngestionContext, uri: S3Uri, cursor: Cursor) -> None:
        self._objects, self._uri, self._cursor = context.objects, uri, cursor
        self._position, self._size = 0, 1
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # TextIOWrapper reads 8 kB at a time and bypasses BufferedReader's buffer. The block is kept
        # here so that each such read is not a request to S3.
        if not self._unread and self._position < self._size:
            version = self._cursor.manifest_version
            part = self._objects.read(self._uri, self._position, _BLOCK_BYTES, version)
            self._cursor.manifest_version, self._size = part.etag, part.object_size
            self._position += len(part.data)
            self._unread = memoryview(part.data)
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


def open_object(context: IngestionContext, uri: S3Uri, cursor: Cursor) -> io.BufferedReader:
    """Opens the version that the cursor names. If it names none, the first read sets it."""
    return io.BufferedReader(_Object(context, uri, cursor))
