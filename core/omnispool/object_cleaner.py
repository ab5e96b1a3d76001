"""Deletes the S3 objects that are no longer needed after an erasure, a redaction or expiry."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from omnispool.errors import Refusal
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.erasure.cleanups import Cleanup, finish_cleanups, needless_keys

_CALLS_AT_ONCE = 8


class ObjectCleaner:
    """Carries out cleanups, which are S3 prefixes queued in Postgres for deletion.

    The API runs those that a request has just queued, and the scheduler runs any that remain.
    """

    def __init__(self, database: Database, objects: ObjectStore) -> None:
        self._database, self._objects = database, objects

    def run(self, cleanups: list[Cleanup]) -> None:
        """Deletes the unneeded objects under the cleanups' prefixes, and dequeues the cleanups.

        After an Outage they stay queued. A Refusal means that a versioned bucket would not delete
        an object's old versions, which the daily sweep tries again.
        """
        if not cleanups:
            return
        with ThreadPoolExecutor(_CALLS_AT_ONCE, "cleanup") as calls:
            keys = list(chain.from_iterable(calls.map(self._keys_under, cleanups)))
            needless = needless_keys(self._database, self._objects.bucket, keys)
            problem = next(filter(None, list(calls.map(self._remove, needless))), None)
        finish_cleanups(self._database, cleanups, needless)
        if problem:
            raise problem

    def _keys_under(self, cleanup: Cleanup) -> list[str]:
        return [entry.key for entry in self._objects.list_own_and_hidden(cleanup.prefix)]

    def _remove(self, key: str) -> Refusal | None:
        try:
            self._objects.erase([key])
        except Refusal as refusal:
            return refusal
        return None
