"""A job's inputs as bytes that can be read by range."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO

from omnispool.settings import Settings
from omnispool.storage.objects import ObjectRange, ObjectStore
from omnispool.storage.uris import S3Uri
from omnispool_worker.media.decoder.pool import Source
from omnispool_worker.metrics import stage
from omnispool_worker.pipeline.downloads import download, too_large

# A clip then takes one request. It is small because every job holds it while it awaits a decoder.
_FIRST_READ_BYTES = 512 * 1024


class S3Source:
    """Reads an object by range, always from the version that the first range came from."""

    def __init__(self, objects: ObjectStore, uri: S3Uri, first: ObjectRange) -> None:
        self.size = first.object_size
        self._objects, self._uri, self._etag = objects, uri, first.etag
        self._whole = first.data if len(first.data) == self.size else None

    async def read(self, offset: int, length: int) -> bytes:
        """Returns this range of the object."""
        if self._whole is not None:
            return self._whole[offset : offset + length]
        read = self._objects.read
        with stage("fetch"):
            return (await asyncio.to_thread(read, self._uri, offset, length, self._etag)).data


class FileSource:
    """Reads a file that was downloaded."""

    def __init__(self, file: IO[bytes]) -> None:
        self.size = os.fstat(file.fileno()).st_size
        self._file = file

    async def read(self, offset: int, length: int) -> bytes:
        """Returns this range of the file."""
        return await asyncio.to_thread(os.pread, self._file.fileno(), length, offset)


async def _open_object(uri: str, objects: ObjectStore, settings: Settings) -> S3Source:
    address = S3Uri.parse(uri)
    with stage("fetch"):
        first = await asyncio.to_thread(objects.read, address, 0, _FIRST_READ_BYTES)
    if first.object_size > settings.max_object_bytes:
        raise too_large(uri, settings.max_object_bytes, "MAX_OBJECT_BYTES")
    return S3Source(objects, address, first)


@asynccontextmanager
async def open_source(uri: str, objects: ObjectStore, settings: Settings) -> AsyncIterator[Source]:
    """Opens an S3 object where it is, or downloads a URL."""
    if uri.startswith("s3://"):
        yield await _open_object(uri, objects, settings)
        return
    # The file has no name, so the kernel frees it however this process ends.
    with tempfile.TemporaryFile() as scratch:
        with stage("fetch"):
            await download(uri, scratch, settings)
        yield FileSource(scratch)
