"""A job's inputs as bytes that can be read by range."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO

import httpx

from omnispool.errors import Code, PassingFault, PermanentFault
from omnispool.objects import ObjectPart, ObjectStore
from omnispool.outbound import guarded_request
from omnispool.settings import Settings
from omnispool.uris import S3Uri, without_secrets
from omnispool_worker.media.block_file import BLOCK_BYTES
from omnispool_worker.media.decoders import Source
from omnispool_worker.metrics import stage


class S3Source:
    """Never copied to disk. All ranges come from the version that the first one came from."""

    def __init__(self, objects: ObjectStore, uri: S3Uri, first: ObjectPart) -> None:
        self.size = first.object_size
        self._objects, self._uri, self._first = objects, uri, first

    async def read(self, offset: int, length: int) -> bytes:
        if offset + length <= len(self._first.data):
            return self._first.data[offset : offset + length]
        read = self._objects.read
        with stage("fetch"):
            return (await asyncio.to_thread(read, self._uri, offset, length, self._first.etag)).data


class FileSource:
    def __init__(self, file: IO[bytes]) -> None:
        self.size = os.fstat(file.fileno()).st_size
        self._file = file

    async def read(self, offset: int, length: int) -> bytes:
        return await asyncio.to_thread(os.pread, self._file.fileno(), length, offset)


def _too_large(name: str, limit: int, setting: str) -> PermanentFault:
    message = f"{name} is larger than the limit of {limit} bytes (OMNISPOOL_{setting})."
    return PermanentFault(Code.FILE_TOO_LARGE, message)


@asynccontextmanager
async def open_source(uri: str, objects: ObjectStore, settings: Settings) -> AsyncIterator[Source]:
    if uri.startswith("s3://"):
        address = S3Uri.parse(uri)
        with stage("fetch"):
            first = await asyncio.to_thread(objects.read, address, 0, BLOCK_BYTES)
        if first.object_size > settings.max_object_bytes:
            raise _too_large(uri, settings.max_object_bytes, "MAX_OBJECT_BYTES")
        yield S3Source(objects, address, first)
        return
    # The file has no name, so the kernel frees it however this process ends.
    with tempfile.TemporaryFile() as scratch:
        name, seconds = without_secrets(uri), settings.max_download_seconds
        try:
            async with asyncio.timeout(seconds):
                with stage("fetch"):
                    await _download(uri, name, scratch, settings)
        except TimeoutError:
            message = f"{name} took more than {seconds:g} s (OMNISPOOL_MAX_DOWNLOAD_SECONDS)."
            raise PermanentFault(Code.FETCH_FAILED, message) from None
        except OSError as error:
            message = f"{name} could not be saved in the worker's TMPDIR: {error.strerror}."
            raise PassingFault(Code.FETCH_FAILED, message) from None
        yield FileSource(scratch)


async def _download(url: str, name: str, scratch: IO[bytes], settings: Settings) -> None:
    limit = settings.max_download_bytes
    headers = {"Accept": "*/*", "Accept-Encoding": "identity"}
    async with guarded_request("GET", url, settings.allowed_networks, headers) as response:
        _check_status(response, name)
        declared = response.headers.get("Content-Length", "")
        if declared.isdecimal() and int(declared) > limit:
            raise _too_large(name, limit, "MAX_DOWNLOAD_BYTES")
        async for chunk in response.aiter_bytes(1 << 20):
            if scratch.tell() + len(chunk) > limit:
                raise _too_large(name, limit, "MAX_DOWNLOAD_BYTES")
            await asyncio.to_thread(scratch.write, chunk)
    scratch.flush()


def _check_status(response: httpx.Response, name: str) -> None:
    status = response.status_code
    message = f"{name} answered {status} {httpx.codes.get_reason_phrase(status)}."
    if status in (404, 410):
        raise PermanentFault(Code.INPUT_NOT_FOUND, message)
    if status in (401, 403):
        raise PermanentFault(Code.INPUT_FORBIDDEN, f"{message} A signed URL may have expired.")
    if status in (408, 425, 429) or status >= 500:
        raise PassingFault(Code.FETCH_FAILED, message)
    if status != 200:
        raise PermanentFault(Code.FETCH_FAILED, message)
