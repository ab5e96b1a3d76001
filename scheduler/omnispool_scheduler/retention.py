"""Removing what has passed its retention, and objects that no job owns."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from omnispool.ids import JOB_ID, id_pattern, made_at
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import (
    FILES,
    FOLDERS,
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
    for key, upload_id in objects.open_multiparts(_BATCH):
        made_for = _job_of(key) or _file_of(key)
        if made_for and made_at(made_for) < cutoff:
            objects.abort_multipart(key, upload_id)
    if days := settings.upload_retention_days:
        _sweep_folders(database, objects, datetime.now(UTC) - timedelta(days=days))
    old_files = (_file_of(e.key) for e in objects.list_own(FILES) if e.written_at < cutoff)
    while file_ids := set(islice(filter(None, old_files), _BATCH)):
        objects.delete(map(file_key, file_ids - files.existing_files(database, file_ids)))
    old = _old_objects(objects, cutoff)
    while batch := dict(islice(old, _BATCH)):
        owned = expiry.owned_prefixes(database, set(batch.values()))
        objects.delete(
            key for key, job_id in batch.items() if not key.startswith(owned.get(job_id, ()))
        )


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
        for entry in objects.list_own(prefix):
            job_id = _job_of(entry.key)
            if job_id and entry.written_at < cutoff:
                yield entry.key, job_id
