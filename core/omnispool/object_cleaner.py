"""Removing the objects that an erasure, a redaction or the retention has made needless."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from omnispool.errors import Refusal
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.erasure.cleanups import Cleanup, finish_cleanups, needless_keys

_CALLS_AT_ONCE = 8


class ObjectCleaner:
    """Runs cleanups: for the API those that a request has just added, for the scheduler any."""

    def __init__(self, database: Database, objects: ObjectStore) -> None:
        self._database, self._objects = database, objects

    def run(self, cleanups: list[Cleanup]) -> None:
        """Removes the needless objects under these prefixes. After an Outage they stay queued.

        Raises a Refusal if a bucket with versions lets an object be hidden, and not removed. The
        daily sweep tries those again.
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
        listings = (self._objects.list_own, self._objects.list_hidden)
        return [entry.key for listing in listings for entry in listing(cleanup.prefix)]

    def _remove(self, key: str) -> Refusal | None:
        try:
            self._objects.erase([key])
        except Refusal as refusal:
            return refusal
        return None
