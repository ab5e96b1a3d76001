"""Streams uploaded files to S3, one part at a time."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import TypeVar, TypeVarTuple

from anyio.to_thread import run_sync

from omnispool.errors import Code, Outage, Refusal
from omnispool.runtime.budgets import Budget, Grant
from omnispool.schemas.requests import StoredInput
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool_api.http.threads import from_storage

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_MIN_PART_BYTES = 8 * 1024 * 1024
_MAX_PARTS = 9_000  # S3 allows 10,000
# Beyond this size a part is buffered in a temporary file, so a slow client holds little memory.
_IN_MEMORY_BYTES = 256 * 1024
# Each byte of JSON or of a form field counts as this many against OMNISPOOL_UPLOAD_BUFFER_BYTES.
# That limit is meant for buffers on disk, and these bytes stay in memory.
_COST_OF_MEMORY = 8
# Uploads make at most this many S3 calls at once, which leaves S3 threads free for downloads.
_CALLS_TO_S3_AT_ONCE = 16


def upload_too_large(limit: int, param: str = "file") -> Refusal:
    return Refusal(
        Code.FILE_TOO_LARGE,
        f"A request may upload {limit} bytes (OMNISPOOL_MAX_UPLOAD_BYTES). Put a larger file in S3 "
        "and send its URI.",
        param=param,
        status=413,
    )


class Uploads:
    """The limits on buffers and S3 calls that all uploads in this process share."""

    def __init__(self, objects: ObjectStore, settings: Settings) -> None:
        self.objects = objects
        self.part_bytes = max(_MIN_PART_BYTES, settings.max_upload_bytes // _MAX_PARTS)
        self._calls_to_s3 = Budget(_CALLS_TO_S3_AT_ONCE)
        self._buffers = Budget(settings.upload_buffer_bytes, keep_room=True)

    async def call_s3(self, owner: str, call: Callable[[*Arguments], T], *given: *Arguments) -> T:
        """Runs a blocking call to S3. When the limit on calls is reached, owners take turns."""
        with await self._calls_to_s3.take(owner):
            return await from_storage(call, *given)

    def reserve_buffers(self, owner: str, declared_bytes: int, *, is_kept: bool = False) -> Grant:
        """Reserves buffer space before a body is read, so that no upload is refused halfway.

        A body that `is_kept` in memory counts in full. A streamed one counts for at most one part.
        """
        wanted = _COST_OF_MEMORY * declared_bytes or self.part_bytes
        amount = wanted if is_kept else min(wanted, self.part_bytes)
        grant = self._buffers.take_now(owner, amount=amount)
        if grant is None:
            raise Refusal(
                Code.RATE_LIMITED,
                "Too many requests are being sent at once (OMNISPOOL_UPLOAD_BUFFER_BYTES). Send "
                "fewer, or try again shortly.",
                status=429,
                retry_after=5,
            )
        return grant


class Upload:
    """Streams one file to S3. The caller must end with `finish` or `discard`."""

    def __init__(self, uploads: Uploads, owner: str, key: str, filename: str) -> None:
        self.input = StoredInput(uri=uploads.objects.uri(key), filename=filename)
        self.size = 0
        self._uploads, self._objects = uploads, uploads.objects
        self._owner, self._key = owner, key
        self._buffer = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - see `_close`
        self._hash = hashlib.sha256()
        self._multipart_id: str | None = None
        self._etags: list[str] = []
        self._stored = False

    @property
    def digest(self) -> str:
        """The SHA-256 of the bytes written so far."""
        return self._hash.hexdigest()

    async def write(self, data: bytes) -> None:
        """Buffers bytes, and sends a part to S3 whenever the buffer holds a full one."""
        self.size += len(data)
        while data:
            # Fill each part exactly, because Cloudflare R2 refuses parts of different sizes.
            room = self._uploads.part_bytes - self._buffer.tell()
            piece, data = data[:room], data[room:]
            if self.size <= _IN_MEMORY_BYTES:
                self._append(piece)
            else:
                await run_sync(self._append, piece)
            if len(piece) == room:
                await self._uploads.call_s3(self._owner, self._send_part)

    async def finish(self) -> None:
        """Sends the remaining bytes, and completes the object."""
        await self._uploads.call_s3(self._owner, self._finish)
        self._close()

    async def discard(self) -> None:
        """Removes whatever has reached S3."""
        self._close()
        # If S3 is down, leave the object. The scheduler deletes uploads that have no job.
        with suppress(Outage):
            if self._stored or self._multipart_id:
                await self._uploads.call_s3(self._owner, self._remove)

    def _close(self) -> None:
        with suppress(OSError):  # closing flushes the buffer, and the disk may be full
            self._buffer.close()

    def _append(self, data: bytes) -> None:
        self._hash.update(data)
        try:
            self._buffer.write(data)
        except OSError as error:
            raise Outage(f"The API's TMPDIR cannot be written ({error.strerror}).") from None

    def _send_part(self) -> None:
        self._multipart_id = self._multipart_id or self._objects.start_multipart(self._key)
        number = len(self._etags) + 1
        self._buffer.seek(0)
        etag = self._objects.put_part(self._key, self._multipart_id, number, self._buffer)
        self._etags.append(etag)
        self._buffer.seek(0)
        self._buffer.truncate()

    def _finish(self) -> None:
        if self._multipart_id is None:
            self._buffer.seek(0)
            self._objects.put(self._key, self._buffer, "application/octet-stream")
        else:
            if self._buffer.tell():
                self._send_part()
            self._objects.finish_multipart(self._key, self._multipart_id, self._etags)
        self._stored = True

    def _remove(self) -> None:
        if self._stored:
            self._objects.delete([self._key])
        elif self._multipart_id:
            self._objects.abort_multipart(self._key, self._multipart_id)
