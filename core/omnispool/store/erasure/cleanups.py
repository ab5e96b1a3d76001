"""The queue of S3 prefixes to clean up, and deciding which objects are still needed."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, case, delete, func, insert, select
from sqlalchemy.dialects.postgresql import array

from omnispool.schemas.jobs import UNFINISHED
from omnispool.storage.uris import (
    AUDIO_ARTIFACTS,
    PACKS,
    S3Uri,
    audio_key,
    corrected_audio_prefix,
    direct_upload_of,
    download_prefix,
    file_of,
    job_of,
    pictures_prefix,
    result_prefix,
    upload_prefix,
)
from omnispool.store.database import Database, now
from omnispool.store.keys import digest
from omnispool.store.tables import (
    CleanupRow,
    DirectUploadRow,
    FileRow,
    IngestionRow,
    ItemRow,
    JobRow,
    PackRow,
    PendingTranscriptRow,
)

# The worker of an erased job may still be writing to S3, so clean up again after this long.
LATE_WRITE_SECONDS = 60


class Cleanup(NamedTuple):
    """A prefix of the service's bucket that may hold objects which are not needed any more."""

    id: int
    prefix: str


def add_cleanups(
    connection: Connection, prefixes: Iterable[str], in_seconds: float = 0
) -> list[Cleanup]:
    """Queues cleanups. The caller may run them at once, and the scheduler runs any left."""
    rows = [{"prefix": prefix} for prefix in dict.fromkeys(prefixes)]
    if not rows:
        return []
    added = insert(CleanupRow).values(due_at=now(in_seconds))
    returned = connection.execute(added.returning(CleanupRow.id, CleanupRow.prefix), rows)
    return [Cleanup(*row) for row in returned]


def direct_uploads_of(owner: str, inputs: list[dict[str, Any]]) -> list[str]:
    """Returns the S3 prefixes of those inputs that are this owner's direct uploads."""
    keys = (S3Uri.parse(item["uri"]).key for item in inputs if item["uri"].startswith("s3://"))
    return [prefix for key in keys if (prefix := direct_upload_of(key, owner))]


def due_cleanups(database: Database, limit: int) -> list[Cleanup]:
    """Returns the oldest due cleanups, unlocked, since running one twice does no harm."""
    due = select(CleanupRow.id, CleanupRow.prefix).where(CleanupRow.due_at <= now())
    with database.transaction() as connection:
        rows = connection.execute(due.order_by(CleanupRow.due_at).limit(limit))
        return [Cleanup(*row) for row in rows]


def finish_cleanups(database: Database, cleanups: list[Cleanup], removed: Collection[str]) -> None:
    """Dequeues the cleanups, and deletes the rows of direct uploads among the `removed` keys."""
    with database.transaction() as connection:
        if uploads := [key for key in removed if direct_upload_of(key)]:
            connection.execute(delete(DirectUploadRow).where(DirectUploadRow.key.in_(uploads)))
        connection.execute(delete(CleanupRow).where(CleanupRow.id.in_([c.id for c in cleanups])))


def needless_keys(database: Database, bucket: str, keys: Collection[str]) -> list[str]:
    """Returns the S3 keys among `keys` that no job, ingestion or file needs.

    List the objects before calling this. A key that is not needed by then never will be, since each
    attempt writes under its own lease number.
    """
    jobs = {key: job_id for key in keys if (job_id := job_of(key))}
    files = {key: content_id for key in keys if (content_id := file_of(key))}
    uploads = {key: str(S3Uri(bucket, key)) for key in keys if direct_upload_of(key)}
    packs = {key for key in keys if key.startswith(PACKS)}
    with database.transaction() as connection:
        if packs:
            packs -= set(connection.scalars(select(PackRow.key).where(PackRow.key.in_(packs))))
        prefixes = _needed_prefixes(connection, set(jobs.values())) if jobs else {}
        with_pictures = {id_ for key, id_ in jobs.items() if key.startswith(pictures_prefix(id_))}
        for key in _needed_keyframes(connection, with_pictures) if with_pictures else ():
            jobs.pop(key, None)
        stored = select(FileRow.content_id).where(FileRow.content_id.in_(files.values()))
        contents = set(connection.scalars(stored)) if files else set()
        inputs = _needed_inputs(connection, list(uploads.values())) if uploads else set()
    return [
        *(key for key, job_id in jobs.items() if not key.startswith(prefixes.get(job_id, ()))),
        *(key for key, content_id in files.items() if content_id not in contents),
        *(key for key, uri in uploads.items() if uri not in inputs),
        *packs,
    ]


def _needed_prefixes(connection: Connection, job_ids: set[str]) -> dict[str, tuple[str, ...]]:
    # The URIs of the redacted audio and the clips are in the job's result, or in its pending
    # transcript while the job waits for its questions.
    has_audio = JobRow.spec["redact_audio"].as_boolean() | JobRow.spec["clips"].is_not(None)
    of_result, of_transcript = (
        case((has_audio, result["artifacts"]))
        for result in (JobRow.result, PendingTranscriptRow.transcript)
    )
    query = (
        select(JobRow.id, JobRow.status, JobRow.last_lease, JobRow.holds_uploads)
        .add_columns(of_result.label("artifacts"), of_transcript.label("pending_artifacts"))
        .add_columns(JobRow.spec["redact"].label("redact"), JobRow.result_version)
        .outerjoin(PendingTranscriptRow)
        .where(JobRow.id.in_(job_ids))
    )
    return {job.id: _prefixes_of(job) for job in connection.execute(query)}


def _prefixes_of(job: Row[Any]) -> tuple[str, ...]:
    artifacts = [*(job.artifacts or {}).items(), *(job.pending_artifacts or {}).items()]
    prefixes = [S3Uri.parse(uri).key for name, uri in artifacts if name in AUDIO_ARTIFACTS]
    if job.holds_uploads:
        prefixes.append(upload_prefix(job.id))
    if job.status in ("running", "succeeded"):
        prefixes.append(result_prefix(job.id, job.last_lease))
        # Keep the next version's redacted audio too: a correction uploads it before committing.
        prefixes.append(corrected_audio_prefix(job.id, job.result_version + 1))
    if job.status == "running":
        prefixes += [audio_key(job.id, job.last_lease, name) for name in AUDIO_ARTIFACTS]
    if job.status in UNFINISHED:
        prefixes.append(download_prefix(job.id))
    # Keep the pictures of a failed or cancelled job too, since a retry reuses the finished parts of
    # the recording and their pictures. A job with `redact` discards those parts.
    if job.status in UNFINISHED or (job.status != "succeeded" and not job.redact):
        prefixes.append(pictures_prefix(job.id))
    return tuple(prefixes)


def _needed_keyframes(connection: Connection, job_ids: set[str]) -> list[str]:
    shots = func.coalesce(JobRow.result["shots"], PendingTranscriptRow.transcript["shots"])
    query = select(shots).select_from(JobRow).outerjoin(PendingTranscriptRow)
    return [
        S3Uri.parse(shot["keyframe"]).key
        for of_a_job in connection.scalars(query.where(JobRow.id.in_(job_ids)))
        for shot in of_a_job or []
        if shot["keyframe"]
    ]


def _needed_inputs(connection: Connection, uris: list[str]) -> set[str]:
    """Returns the direct uploads among `uris` that a job or a pending ingestion item uses."""
    uri_of = {digest(uri): uri for uri in uris}
    jobs = select(
        JobRow.uri_digests, JobRow.status, JobRow.ingestion_id,
        JobRow.spec["redact"].label("redact"),
        JobRow.spec["keep_upload"].as_boolean().label("keep_upload"),
    ).where(JobRow.uri_digests.has_any(array(list(uri_of))))  # fmt: skip
    needed = {
        uri_of[each]
        for job in connection.execute(jobs)
        if not _has_redacted_its_upload(job)
        for each in uri_of.keys() & job.uri_digests
    }
    # Items have no index by URI, so search only the unfinished ingestions of the uploads' owners.
    unfinished = select(IngestionRow.id, IngestionRow.owner).where(
        IngestionRow.status.in_(("running", "paused")), IngestionRow.kind != "batch"
    )
    for ingestion_id, owner in connection.execute(unfinished).all():
        if its_owners := [uri for uri in uris if direct_upload_of(S3Uri.parse(uri).key, owner)]:
            pending = select(ItemRow.uri).filter_by(ingestion_id=ingestion_id, state="pending")
            needed.update(connection.scalars(pending.where(ItemRow.uri.in_(its_owners))))
    return needed


def _has_redacted_its_upload(job: Row[*tuple[Any, ...]]) -> bool:
    is_redacted = bool(job.redact) and job.status == "succeeded"
    return is_redacted and not job.keep_upload and not job.ingestion_id
