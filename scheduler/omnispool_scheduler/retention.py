"""Deleting data whose retention has ended, and S3 objects that no job owns."""

import re
from datetime import UTC, datetime, timedelta
from itertools import chain, islice

from sqlalchemy import ColumnElement

from omnispool.ids import made_at
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import (
    FOLDERS,
    PROBES,
    RESULTS,
    UPLOADS,
    S3Uri,
    file_of,
    job_of,
)
from omnispool.store import direct_uploads, expiry, files
from omnispool.store.database import Database
from omnispool.store.erasure.cleanups import needless_keys
from omnispool.store.erasure.jobs import erase_jobs

_BATCH = 500
_FOLDER_KEY = re.compile(f"{FOLDERS}[0-9a-f]{{24}}/")


def expire(database: Database, objects: ObjectStore, settings: Settings) -> None:
    expiry.forget_bookkeeping(database)
    while uploads := direct_uploads.expired_uploads(database, _BATCH):
        for upload in uploads:
            # Abort even a completed upload: its object may have been written by another route,
            # which leaves the parts behind.
            objects.abort_multipart(upload.key, upload.multipart_id)
            direct_uploads.forget_upload(database, upload.id)
    # The calls below only delete or hide database rows. The eraser loop later deletes the S3
    # objects and the hidden ingestions.
    _erase_jobs(database, expiry.IS_UNCOLLECTED_CHAT)
    if days := settings.upload_retention_days:
        expiry.expire_old_files(database, days, "batch")
        while expiry.release_uploads(database, days, _BATCH):
            pass
    if days := settings.job_retention_days:
        expiry.expire_old_files(database, days, "batch", "batch_output")
        while expiry.hide_old_ingestions(database, days, _BATCH):
            pass
        _erase_jobs(database, expiry.is_expired(days))
    while files.forget_expired_files(database, _BATCH):
        pass


def _erase_jobs(database: Database, is_due: ColumnElement[bool]) -> None:
    while job_ids := expiry.find_jobs(database, is_due, _BATCH):
        # Keep the jobs that copied these jobs' transcripts. They are newer, and expire later.
        erase_jobs(database, job_ids, is_due, with_copies=False)


def sweep_orphans(database: Database, objects: ObjectStore, settings: Settings) -> None:
    """Deletes objects that no job owns. Recent ones stay, as an upload precedes its job's row."""
    cutoff = datetime.now(UTC) - timedelta(days=settings.orphan_retention_days)
    _sweep_multiparts(database, objects, cutoff)
    objects.delete(entry.key for entry in objects.list_own(PROBES) if entry.written_at < cutoff)
    if days := settings.upload_retention_days:
        _sweep_folders(database, objects, datetime.now(UTC) - timedelta(days=days))
    hidden = (entry.key for entry in objects.list_hidden(FOLDERS) if entry.written_at < cutoff)
    objects.delete(filter(_FOLDER_KEY.match, hidden))
    listings = map(objects.list_own_and_hidden, (UPLOADS, RESULTS))
    old = (entry.key for entry in chain.from_iterable(listings) if entry.written_at < cutoff)
    while keys := list(islice(old, _BATCH)):
        objects.delete(needless_keys(database, objects.bucket, keys))


def _sweep_multiparts(database: Database, objects: ObjectStore, cutoff: datetime) -> None:
    """Aborts the multipart uploads that have received no part since `cutoff`."""
    for prefix in (UPLOADS, RESULTS, FOLDERS):
        for upload in list(objects.open_multiparts(prefix)):
            made_for = job_of(upload.key) or file_of(upload.key)
            if not made_for and not _FOLDER_KEY.match(upload.key):
                continue
            active_at = objects.last_active_at(upload) or (made_at(made_for) if made_for else None)
            is_abandoned = active_at is not None and active_at < cutoff
            if is_abandoned and not direct_uploads.is_recorded(database, upload.id, upload.key):
                objects.abort_multipart(upload.key, upload.id)


def _sweep_folders(database: Database, objects: ObjectStore, cutoff: datetime) -> None:
    """Deletes owners' old uploaded files, unless an unfinished ingestion or job reads them."""
    in_use = expiry.sources_in_use(database)
    old = (objects.uri(e.key) for e in objects.list_own(FOLDERS) if e.written_at < cutoff)
    unused = (uri for uri in old if not uri.startswith(in_use))
    while uris := set(islice(unused, _BATCH)):
        objects.delete(S3Uri.parse(uri).key for uri in uris - expiry.inputs_in_use(database, uris))
