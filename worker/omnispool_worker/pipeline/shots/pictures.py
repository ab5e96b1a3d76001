"""The place in S3 for the pictures that one attempt takes from a video."""

import asyncio
from dataclasses import dataclass
from itertools import count

from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import S3Uri, pictures_prefix
from omnispool.store.jobs.leases import Lease
from omnispool_worker.metrics import stage

# At most this much of a stored picture is read. Even an uncompressed keyframe is smaller.
_MOST_BYTES = 16 * 1024**2


class PictureStore:
    def __init__(self, objects: ObjectStore, lease: Lease) -> None:
        self._objects, self._numbers = objects, count()
        self._prefix = f"{pictures_prefix(lease.job_id)}{lease.step_id}-{lease.number}/"

    def _next_key(self) -> str:
        return f"{self._prefix}{next(self._numbers)}.jpg"

    async def store(self, jpeg: bytes) -> str:
        """Returns the picture's S3 URI."""
        key = self._next_key()
        with stage("store"):
            await asyncio.to_thread(self._objects.put, key, jpeg, "image/jpeg")
        return self._objects.uri(key)

    def copy(self, uri: str) -> str:
        """Copies another job's picture into this store, and returns the copy's URI. It blocks."""
        self._objects.copy(S3Uri.parse(uri), key := self._next_key())
        return self._objects.uri(key)

    async def open(self, uri: str) -> "StoredPicture":
        with stage("fetch"):
            read = await asyncio.to_thread(self._objects.read, S3Uri.parse(uri), 0, _MOST_BYTES)
        return StoredPicture(read.data, len(read.data))


@dataclass
class StoredPicture:
    """A JPEG in memory, as a `Source` that a decoder can read."""

    jpeg: bytes
    size: int

    async def read(self, offset: int, length: int) -> bytes:
        return self.jpeg[offset : offset + length]
