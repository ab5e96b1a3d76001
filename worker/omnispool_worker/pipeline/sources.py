"""A job's inputs as bytes that can be read by range."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import IO

import structlog

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.schemas.requests import ByteRange, StoredInput
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectRange, ObjectStore
from omnispool.storage.uris import S3Uri
from omnispool_worker.media.decoder.block_file import SMALL_BLOCK_BYTES
from omnispool_worker.metrics import stage
from omnispool_worker.pipeline.disk_room import DownloadRoom, NoRoomNow
from omnispool_worker.pipeline.downloads import download, too_large

log = structlog.get_logger()

# This is enough to fetch a short clip in one request. It is no larger because every job holds these
# bytes while it waits for a decoder.
_FIRST_READ_BYTES = 512 * 1024


@dataclass(frozen=True)
class ObjectVersion:
    """Names one version of an S3 object, or of the range in it that is a job's media."""

    uri: str
    etag: str
    offset: int = 0
    length: int | None = None


class S3Source:
    """Reads an S3 object by range, and fails if its ETag changes between reads."""

    def __init__(
        self,
        objects: ObjectStore,
        version: ObjectVersion,
        first: ObjectRange,
        is_shared: bool = False,
    ) -> None:
        self.size, self.version = version.length or first.object_size, version
        self._objects, self._head, self._is_shared = objects, first.data, is_shared

    async def read(self, offset: int, length: int) -> bytes:
        if min(self.size, offset + length) <= len(self._head):
            return self._head[offset : offset + length]
        return (await _read(self._objects, self.version, offset, length, self._is_shared)).data


class FileSource:
    def __init__(self, file: IO[bytes]) -> None:
        self.size = os.fstat(file.fileno()).st_size
        self._file = file

    async def read(self, offset: int, length: int) -> bytes:
        return await asyncio.to_thread(os.pread, self._file.fileno(), length, offset)

    async def copy_to(self, key: str, objects: ObjectStore) -> ObjectVersion:
        # Duplicate the descriptor, because boto3 closes the file that it is given.
        with open(os.dup(self._file.fileno()), "rb") as file:  # noqa: PTH123
            await asyncio.to_thread(objects.put_large, key, file)
        head = await asyncio.to_thread(objects.head, S3Uri(objects.bucket, key))
        return ObjectVersion(objects.uri(key), head.etag)


async def _read(
    objects: ObjectStore, version: ObjectVersion, offset: int, length: int, is_shared: bool
) -> ObjectRange:
    try:
        with stage("fetch"):
            uri, start = S3Uri.parse(version.uri), version.offset + offset
            length = length if version.length is None else min(length, version.length - offset)
            return await asyncio.to_thread(objects.read, uri, start, length, version.etag)
    except TransientFault as fault:
        if version.length and fault.code == Code.INPUT_CHANGED:
            message = f"{fault.message} Its rows may have moved, so run the ingestion again."
            raise PermanentFault(fault.code, message) from None
        # The job's other stretches have read the old version, so another attempt cannot help.
        if is_shared and fault.code == Code.INPUT_CHANGED:
            message = f"{fault.message} Retry the job to have the new one read from its start."
            raise PermanentFault(fault.code, message) from None
        raise


async def open_version(version: ObjectVersion, objects: ObjectStore) -> S3Source:
    """Opens the object that a split job's steps share. Any change to it fails the job."""
    first = await _read(objects, version, 0, SMALL_BLOCK_BYTES, is_shared=True)
    return S3Source(objects, version, first, is_shared=True)


async def _open_object(
    uri: str, objects: ObjectStore, settings: Settings, wants_all: bool
) -> S3Source:
    address, length = S3Uri.parse(uri), _FIRST_READ_BYTES if wants_all else SMALL_BLOCK_BYTES
    with stage("fetch"):
        first = await asyncio.to_thread(objects.read, address, 0, length)
    if first.object_size > settings.max_object_bytes:
        raise too_large(address.label, settings.max_object_bytes, "MAX_OBJECT_BYTES")
    return S3Source(objects, ObjectVersion(str(address), first.etag), first)


async def open_member(item: StoredInput, place: ByteRange, objects: ObjectStore) -> S3Source:
    """Opens media that is inside a data set, as if it were a file of its own."""
    if not place.length:
        raise PermanentFault(Code.EMPTY_FILE, f"{item.label} is empty (0 bytes).")
    version = ObjectVersion(**dict(place))
    return S3Source(objects, version, await _read(objects, version, 0, _FIRST_READ_BYTES, False))


@asynccontextmanager
async def open_source(
    uri: str,
    objects: ObjectStore,
    settings: Settings,
    wants_all: bool = True,
    room: DownloadRoom | None = None,
) -> AsyncIterator[S3Source | FileSource]:
    """Opens an S3 object in place, or downloads a URL to a temporary file."""
    if uri.startswith("s3://"):
        yield await _open_object(uri, objects, settings, wants_all)
        return
    # The file has no name, so the kernel frees it however this process ends.
    with tempfile.TemporaryFile() as scratch:
        with stage("fetch"):
            await download(uri, scratch, settings, room)
        yield FileSource(scratch)


@asynccontextmanager
async def open_sources(
    uris: list[str], objects: ObjectStore, settings: Settings, wants_all: bool, room: DownloadRoom
) -> AsyncIterator[list[S3Source | FileSource]]:
    """Opens all of a job's inputs, and waits if the worker's TMPDIR has no room for them."""
    with room:
        async with AsyncExitStack() as opened:
            sources: list[S3Source | FileSource] = []
            while len(sources) < len(uris):
                opening = open_source(uris[len(sources)], objects, settings, wants_all, room)
                try:
                    sources.append(await opened.enter_async_context(opening))
                except NoRoomNow as shortage:
                    sources.clear()
                    await opened.aclose()
                    log.info("job waits for room in TMPDIR", bytes=shortage.wanted_bytes)
                    await room.start_again_with(shortage.wanted_bytes)
            yield sources
