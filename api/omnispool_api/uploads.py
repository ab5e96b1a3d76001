"""One uploaded file, passed on to S3 a part at a time."""

import hashlib
from contextlib import suppress

from anyio.to_thread import run_sync

from omnispool.errors import Code, Outage, Refusal
from omnispool.objects import ObjectStore
from omnispool.schemas.requests import StoredInput

_MIN_PART_BYTES = 8 * 1024 * 1024
_MAX_PARTS = 9_000  # S3 allows 10,000


def upload_too_large(limit: int) -> Refusal:
    return Refusal(
        Code.FILE_TOO_LARGE,
        f"A request may upload {limit} bytes (OMNISPOOL_MAX_UPLOAD_BYTES). Put a larger file in S3 "
        "and send its URI.",
        param="file",
        status=413,
    )


class Upload:
    def __init__(self, objects: ObjectStore, key: str, filename: str, max_bytes: int) -> None:
        self.input = StoredInput(uri=objects.uri(key), filename=filename)
        self.size = 0
        self._objects = objects
        self._key = key
        self._part_bytes = max(_MIN_PART_BYTES, max_bytes // _MAX_PARTS)
        self._buffer = bytearray()
        self._hash = hashlib.sha256()
        self._multipart_id: str | None = None
        self._etags: list[str] = []
        self._stored = False

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    async def write(self, data: bytes) -> None:
        self.size += len(data)
        self._buffer += data
        if len(self._buffer) >= self._part_bytes:
            await run_sync(self._send_part)

    async def finish(self) -> None:
        await run_sync(self._finish)

    async def discard(self) -> None:
        # What is left after an outage has no job, and the scheduler removes it.
        with suppress(Outage):
            if self._stored:
                await run_sync(self._objects.delete, [self._key])
            elif self._multipart_id:
                await run_sync(self._objects.abort_multipart, self._key, self._multipart_id)

    def _take_buffer(self) -> bytes:
        data, self._buffer = bytes(self._buffer), bytearray()
        self._hash.update(data)
        return data

    def _send_part(self) -> None:
        self._multipart_id = self._multipart_id or self._objects.start_multipart(self._key)
        number = len(self._etags) + 1
        etag = self._objects.put_part(self._key, self._multipart_id, number, self._take_buffer())
        self._etags.append(etag)

    def _finish(self) -> None:
        if self._multipart_id is None:
            self._objects.put(self._key, self._take_buffer(), "application/octet-stream")
        else:
            if self._buffer:
                self._send_part()
            self._objects.finish_multipart(self._key, self._multipart_id, self._etags)
        self._stored = True
