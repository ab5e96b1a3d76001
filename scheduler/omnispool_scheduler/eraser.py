"""Finishing the erasures that the API or a retention setting has begun."""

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
    """Erases in small parts, so that a large erasure does not delay a small one."""

    def __init__(self, database: Database, objects: ObjectStore) -> None:
        self._database, self._objects = database, objects
        self._cleaner = ObjectCleaner(database, objects)

    def clean_objects(self) -> bool:
        """Runs some of the due cleanups. Returns whether more may be due."""
        due = cleanups.due_cleanups(self._database, _BATCH)
        try:
            self._cleaner.run(due)
        except Refusal as refusal:
            log.error("old versions remain", code=refusal.code)
        return len(due) == _BATCH

    def erase_rows(self) -> bool:
        """Erases part of each ingestion and owner marked for erasure. Says if more is left."""
        more = False
        for ingestion_id in ingestions.hidden_ingestions(self._database):
            more |= ingestions.remove_next_part(self._database, ingestion_id) is not None
        for owner in owners.owners_being_erased(self._database):
            more |= self._erase_part_of(owner)
        return more

    def _erase_part_of(self, owner: str) -> bool:
        # The S3 objects of the owner's jobs must be gone before the owner is shown as erased.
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
