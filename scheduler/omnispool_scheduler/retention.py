"""Removing what has passed its retention, and objects that no job owns."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from omnispool.ids import JOB_ID, made_at
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import FOLDERS, RESULTS, UPLOADS, result_prefix, upload_prefix
from omnispool.store import expiry
from omnispool.store.database import Database
from omnispool.store.jobs import transitions

_BATCH = 500
_JOB_KEY = re.compile(f"(?:uploads|results)/({JOB_ID.pattern})/.+")


def expire(database: Database, objects: ObjectStore, settings: Settings) -> None:
    """Removes the uploads, jobs and ingestions that have passed their retention."""
    expiry.forget_bookkeeping(database)
    # Rows change first. If we die before the objects go, they are orphans and get swept.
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
        job_id = _job_of(key)
        if job_id and made_at(job_id) < cutoff:
            objects.abort_multipart(key, upload_id)
    if days := settings.upload_retention_days:
        stale, in_use = datetime.now(UTC) - timedelta(days=days), expiry.sources_in_use(database)
        objects.delete(
            entry.key
            for entry in objects.list_own(FOLDERS)
            if entry.written_at < stale and not objects.uri(entry.key).startswith(in_use)
        )
    old = _old_objects(objects, cutoff)
    while batch := dict(islice(old, _BATCH)):
        owned = expiry.owned_prefixes(database, set(batch.values()))
        objects.delete(
            key for key, job_id in batch.items() if not key.startswith(owned.get(job_id, ()))
        )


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
