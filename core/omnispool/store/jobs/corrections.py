"""Storing a corrected result as the job's next version, and keeping the earlier ones."""

from collections.abc import Callable

from sqlalchemy import Connection, Text, cast, delete, select, text, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, Refusal
from omnispool.schemas.results import Result
from omnispool.storage.uris import audio_prefix
from omnispool.store.database import Database, now
from omnispool.store.erasure.cleanups import add_cleanups
from omnispool.store.jobs.state_changes import change_job, lock_job
from omnispool.store.outbox import enqueue_webhook
from omnispool.store.search import index as search_index
from omnispool.store.tables import (
    CorrectedJobRow,
    EarlierResultRow,
    JobRow,
    TranscriptPartRow,
    UnindexedJobRow,
)
from omnispool.store.vectors.table import exists_in

# This many of a result's latest versions are kept. Version 1, the model's, is always kept too.
KEPT_VERSIONS = 20
_FORGET_VECTORS = text("DELETE FROM vectors WHERE job_id = :job_id AND kind = 'speech'")


def stale_version(read: int) -> Refusal:
    message = f"Version {read} is not the latest. Read the result again, and correct that."
    return Refusal(Code.STALE_VERSION, message, param="version")


def load_version(database: Database, job_id: str, version: int) -> str:
    """Returns one version of a job's result as JSON text."""
    latest = select(cast(JobRow.result, Text)).filter_by(id=job_id, result_version=version)
    earlier = select(cast(EarlierResultRow.result, Text)).filter_by(job_id=job_id, version=version)
    with database.transaction() as connection:
        if found := connection.scalar(latest.union_all(earlier)):
            return str(found)
    kept = f"The first is kept, and the last {KEPT_VERSIONS}."
    raise Refusal(Code.NOT_FOUND, f"The result has no version {version}. {kept}", param="version")


def store_correction(
    database: Database, job_id: str, result: Result, hide: Callable[[Result], None] | None = None
) -> bool:
    """Stores the result as the job's next version, or refuses if another correction came first.

    `hide` redacts each earlier version in place. The vectors of the job's speech are deleted, as
    they are out of date. Returns whether there were any.
    """
    parts, read = search_index.parts_of_results(database, {job_id: result}), result.version - 1
    stored = result.model_dump(mode="json")
    with database.transaction() as connection:
        lock_job(connection, job_id)
        is_unchanged = (JobRow.id == job_id) & (JobRow.result_version == read)
        current = select(JobRow.id, JobRow.result_version, JobRow.result).where(is_unchanged)
        connection.execute(
            insert(EarlierResultRow).from_select(["job_id", "version", "result"], current)
        )
        values = {"result": stored, "result_version": result.version, "corrected_at": now()}
        job = change_job(connection, is_unchanged, "corrected", **values)
        if job is None:
            raise stale_version(read)
        too_old = EarlierResultRow.version.between(2, result.version - KEPT_VERSIONS)
        connection.execute(delete(EarlierResultRow).filter_by(job_id=job_id).where(too_old))
        if hide:
            _change_earlier_versions(connection, job_id, hide)
            add_cleanups(connection, [audio_prefix(job_id)])
        for table in (TranscriptPartRow, UnindexedJobRow):
            connection.execute(delete(table).filter_by(job_id=job_id))
        search_index.add_parts(connection, parts)
        queue_rewriting(connection, job_id)
        if job.has_webhook:
            data = {"id": job_id, "version": result.version, "metadata": job.labels}
            enqueue_webhook(
                connection, "job", job, job.spec["webhook_url"], data, is_correction=True
            )
        if not exists_in(connection):
            return False
        return connection.execute(_FORGET_VECTORS, {"job_id": job_id}).rowcount > 0


def _change_earlier_versions(
    connection: Connection, job_id: str, change: Callable[[Result], None]
) -> None:
    versions = select(EarlierResultRow.version).filter_by(job_id=job_id)
    for version in connection.scalars(versions).all():  # one at a time, since each may be large
        key = {"job_id": job_id, "version": version}
        stored = select(cast(EarlierResultRow.result, Text)).filter_by(**key)
        change(result := Result.model_validate_json(connection.execute(stored).scalar_one()))
        changed = update(EarlierResultRow).values(result=result.model_dump(mode="json"))
        connection.execute(changed.filter_by(**key))


def queue_rewriting(connection: Connection, job_id: str) -> None:
    upsert = insert(CorrectedJobRow).values(job_id=job_id)
    connection.execute(
        upsert.on_conflict_do_update(index_elements=["job_id"], set_={"due_at": now()})
    )
