"""Removing what has passed its retention, and objects that no job owns."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, islice

from omnispool.ids import JOB_ID, id_pattern, made_at
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import (
    FILES,
    FOLDERS,
    PROBES,
    RESULTS,
    UPLOADS,
    S3Uri,
    file_key,
    result_prefix,
    upload_prefix,
)
from omnispool.store import direct_uploads, expiry, files
from omnispool.store.database import Database
from omnispool.store.jobs import transitions

_BATCH = 500
_JOB_KEY = re.compile(f"(?:uploads|results)/({JOB_ID.pattern})/.+")
_FOLDER_KEY = re.compile(f"{FOLDERS}[0-9a-f]{{24}}/")
_FILE_KEY = re.compile(f"{FILES}({id_pattern('file').pattern})")


def expire(database: Database, objects: ObjectStore, settings: Settings) -> None:
    """Removes the uploads, jobs and ingestions that have passed their retention."""
    expiry.forget_bookkeeping(database)
    while uploads := direct_uploads.expired_uploads(database, _BATCH):
        for upload in uploads:
            # Also one that is completed, in case its file came another way.
            objects.abort_multipart(upload.key, upload.multipart_id)
            direct_uploads.forget_upload(database, upload.id)
    # Rows change first. If we die before the objects go, they are orphans and get swept.
    while file_ids := files.forget_expired_files(database, _BATCH):
        objects.delete(map(file_key, file_ids))
    if days := settings.upload_retention_days:
        while job_ids := expiry.release_uploads(database, days, _BATCH):
            for job_id in job_ids:
                objects.delete_prefix(upload_prefix(job_id))
    if days := settings.job_retention_days:
        expiry.forget_ingestions(database, days)
        while job_ids := expiry.expired_jobs(database, days, _BATCH):
            for job_id in transitions.erase(database, job_ids, expiry.is_expired(days)):
                objects.delete_prefix(upload_prefix(job_id))
                objects.delete_prefix(result_prefix(job_id))


def sweep_orphans(database: Database, objects: ObjectStore, settings: Settings) -> None:
    """Removes objects that no job owns. Young ones stay, as an upload is stored before its job."""
    cutoff = datetime.now(UTC) - timedelta(days=settings.orphan_retention_days)
    _sweep_multiparts(database, objects, cutoff)
    objects.delete(entry.key for entry in objects.list_own(PROBES) if entry.written_at < cutoff)
    if days := settings.upload_retention_days:
        _sweep_folders(database, objects, datetime.now(UTC) - timedelta(days=days))
    hidden = (entry.key for entry in objects.list_hidden(FOLDERS) if entry.written_at < cutoff)
    objects.delete(filter(_FOLDER_KEY.match, hidden))
    stored_files = chain(objects.list_own(FILES), objects.list_hidden(FILES))
    old_files = (_file_of(entry.key) for entry in stored_files if entry.written_at < cutoff)
    while file_ids := set(islice(filter(None, old_files), _BATCH)):
        objects.delete(map(file_key, file_ids - files.existing_files(database, file_ids)))
    old = _old_objects(objects, cutoff)
    while batch := dict(islice(old, _BATCH)):
        owned = expiry.owned_prefixes(database, set(batch.values()))
        objects.delete(
            key for key, job_id in batch.items() if not key.startswith(owned.get(job_id, ()))
        )


def _sweep_multiparts(database: Database, objects: ObjectStore, cutoff: datetime) -> None:
    """Drops the parts of uploads that have long had no new one."""
    for prefix in (UPLOADS, RESULTS, FOLDERS):
        for upload in list(objects.open_multiparts(prefix)):
            made_for = _job_of(upload.key) or _file_of(upload.key)
            if not made_for and not _FOLDER_KEY.match(upload.key):
                continue
            active_at = objects.last_active_at(upload) or (made_at(made_for) if made_for else None)
            is_abandoned = active_at is not None and active_at < cutoff
            if is_abandoned and not direct_uploads.is_recorded(database, upload.id, upload.key):
                objects.abort_multipart(upload.key, upload.id)


def _sweep_folders(database: Database, objects: ObjectStore, cutoff: datetime) -> None:
    """Removes owners' old files, but for those that an ingestion or a job has yet to read."""
    in_use = expiry.sources_in_use(database)
    old = (objects.uri(e.key) for e in objects.list_own(FOLDERS) if e.written_at < cutoff)
    unused = (uri for uri in old if not uri.startswith(in_use))
    while uris := set(islice(unused, _BATCH)):
        objects.delete(S3Uri.parse(uri).key for uri in uris - expiry.inputs_in_use(database, uris))


def _file_of(key: str) -> str | None:
    found = _FILE_KEY.fullmatch(key)
    return found[1] if found else None


def _job_of(key: str) -> str | None:
    """None for a key that we did not write, which is never ours to remove."""
    found = _JOB_KEY.fullmatch(key)
    return found[1] if found else None


def _old_objects(objects: ObjectStore, cutoff: datetime) -> Iterator[tuple[str, str]]:
    for prefix in (UPLOADS, RESULTS):
        for entry in chain(objects.list_own(prefix), objects.list_hidden(prefix)):
            job_id = _job_of(entry.key)
            if job_id and entry.written_at < cutoff:
                yield entry.key, job_id
