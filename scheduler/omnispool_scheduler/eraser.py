"""Finishing the erasures that the API or the retention has begun, also after a crash."""

from itertools import islice

import structlog

from omnispool.errors import Refusal
from omnispool.object_cleaner import ObjectCleaner
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import folders_prefix
from omnispool.store import direct_uploads
from omnispool.store.database import Database
from omnispool.store.erasure import cleanups, ingestions, owners

log = structlog.get_logger()

_BATCH = 200


class Eraser:
    """Works a part at a time, so that a large erasure holds up no small one."""

    def __init__(self, database: Database, objects: ObjectStore) -> None:
        self._database, self._objects = database, objects
        self._cleaner = ObjectCleaner(database, objects)

    def clean_objects(self) -> bool:
        """Runs some of the cleanups that are due, and says whether more may be."""
        due = cleanups.due_cleanups(self._database, _BATCH)
        try:
            self._cleaner.run(due)
        except Refusal as refusal:
            log.error("old versions remain", code=refusal.code)
        return len(due) == _BATCH

    def erase_rows(self) -> bool:
        """Removes a part of each hidden ingestion and marked owner, and says if more is left."""
        more = False
        for ingestion_id in ingestions.hidden_ingestions(self._database):
            more |= ingestions.remove_next_part(self._database, ingestion_id) is not None
        for owner in owners.owners_being_erased(self._database):
            more |= self._erase_part_of(owner)
        return more

    def _erase_part_of(self, owner: str) -> bool:
        # Its jobs' objects must be gone too, before the owner is shown as erased.
        if owners.erase_some_work(self._database, owner) or self.clean_objects():
            return True
        prefix = folders_prefix(owner)
        begun = {(upload.key, upload.id) for upload in self._objects.open_multiparts(prefix)}
        for key, multipart_id in begun | direct_uploads.unfinished_of(self._database, owner):
            self._objects.abort_multipart(key, multipart_id)
        files = [entry.key for entry in islice(self._objects.list_own(prefix), _BATCH)]
        self._objects.delete(files)
        if len(files) == _BATCH:
            return True
        self._objects.delete(entry.key for entry in self._objects.list_hidden(prefix))
        owners.finish_erasing(self._database, owner)
        return False
