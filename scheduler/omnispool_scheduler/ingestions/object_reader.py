"""One version of an S3 object, as a file that is read by byte range."""

import io
from collections.abc import Callable

from omnispool.datasets.files import open_stream
from omnispool.errors import PermanentFault
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions.listing import Cursor
from omnispool_scheduler.ingestions.context import IngestionContext

_HEAD_BYTES = 4096


class StoredFile:
    """Implements `DataFile`. A read fails if the object is no longer the version `etag`."""

    def __init__(
        self,
        objects: ObjectStore,
        uri: S3Uri,
        etag: str | None = None,
        keep_alive: Callable[[], None] = lambda: None,
    ) -> None:
        first = objects.read(uri, 0, _HEAD_BYTES, etag)
        self.uri, self.name = uri, uri.key.rpartition("/")[2]
        self.etag, self.size = first.etag, first.object_size
        self._objects, self._head, self._keep_alive = objects, first.data, keep_alive

    def read(self, offset: int, length: int) -> bytes:
        if offset >= self.size or min(self.size, offset + length) <= len(self._head):
            return self._head[offset : offset + length]
        self._keep_alive()
        return self._objects.read(self.uri, offset, length, self.etag).data

    def has_neighbour(self, path: str) -> bool:
        key = self.uri.key.removesuffix(self.name) + path
        try:
            self._objects.head(S3Uri(self.uri.bucket, key))
        except PermanentFault:
            return False
        return True


def open_object(context: IngestionContext, uri: S3Uri, cursor: Cursor) -> io.BufferedReader:
    """Opens the object at `cursor.manifest_version`, which is set to the current ETag if empty."""
    file = StoredFile(context.objects, uri, cursor.manifest_version)
    cursor.manifest_version = file.etag
    return open_stream(file)
