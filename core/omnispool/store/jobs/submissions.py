"""Recording a new job. A request that is repeated with its idempotency key makes only one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Text,
    exists,
    func,
    literal_column,
    or_,
    select,
    true,
)
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, Refusal
from omnispool.jobs.names import searchable_names
from omnispool.runtime.tracing import TraceHeaders, headers_of
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.requests import JOB_SCHEME, JobSpec
from omnispool.settings import DAY_SECONDS
from omnispool.storage.uris import without_secrets
from omnispool.store.database import Database, now
from omnispool.store.jobs.queries import WITHOUT_RESULT, job_from_row
from omnispool.store.jobs.results import check_has_transcript
from omnispool.store.jobs.state_changes import queue_main_steps
from omnispool.store.keys import ApiKey, check_not_being_erased, digest
from omnispool.store.tables import BacklogRow, EventRow, IdempotencyRow, IngestionRow, JobRow

IDEMPOTENCY_SECONDS = DAY_SECONDS
# A retry with no idempotency key gets the earlier job if that ended at most this long ago. By
# default, OpenAI's clients wait at most 8 s before a retry.
_RETRIED_WITHIN_SECONDS = 20


@dataclass(frozen=True)
class Idempotency:
    """A client's idempotency key and a hash of the request that it came with."""

    key: str
    request_digest: str
    # Set if the key was derived from the request, as for OpenAI's clients, which send none.
    inferred: Literal["first_try", "retry"] | None = None


def create_job(
    database: Database,
    job_id: str,
    spec: JobSpec,
    key: ApiKey,
    *,
    idempotency: Idempotency | None = None,
    max_backlog: int = 0,
    is_ephemeral: bool = False,
) -> JobSummary:
    """Records and returns a job. A repeated request gets the earlier job, not one with `job_id`."""
    with database.transaction() as connection:
        check_not_being_erased(connection, key.owner)
        if idempotency and key.maker:  # a scoped key must not get another key's job back
            idempotency = replace(idempotency, key=f"{key.maker} {idempotency.key}")
        earlier = reserve(connection, key.owner, idempotency, job_id) if idempotency else None
        if earlier:
            row = connection.execute(select(*WITHOUT_RESULT).where(JobRow.id == earlier)).one()
            return job_from_row(row)
        if spec.asked_job_id:
            check_has_transcript(connection, spec.asked_job_id, key.owner)
        check_backlog(connection, key, max_backlog)
        (row,) = insert_jobs(
            connection,
            {job_id: spec},
            lambda _: headers_of(),
            owner=key.owner,
            key_id=key.id,
            made_by=key.maker,
            is_ephemeral=is_ephemeral,
        )
    return job_from_row(row)


def insert_jobs(
    connection: Connection,
    specs: dict[str, JobSpec],
    trace_of: Callable[[str], TraceHeaders | None] = lambda _job_id: None,
    **shared: Any,
) -> Sequence[Row[Any]]:
    """Inserts queued jobs with their main steps. `shared` holds their common column values."""
    if not specs:
        return []
    rows = connection.execute(
        insert(JobRow).values(shared).returning(JobRow),
        [
            {
                "id": job_id,
                "model": spec.model,
                "priority": spec.priority,
                "spec": spec.model_dump(mode="json", exclude_defaults=True),
                "labels": spec.metadata,
                "uri_digests": [digest(item.uri) for item in spec.inputs],
                "input_names": searchable_names(
                    "\n".join(i.filename or without_secrets(i.uri) for i in spec.inputs)
                ),
                "has_urls": any(not i.uri.startswith(("s3://", JOB_SCHEME)) for i in spec.inputs),
                "has_webhook": spec.webhook_url is not None,
                "holds_uploads": any(item.filename is not None for item in spec.inputs),
                "trace": trace_of(job_id),
            }
            for job_id, spec in specs.items()
        ],
    ).all()
    first_event = insert(EventRow).values(type="queued", run=1, attempt=0)
    connection.execute(first_event, [{"job_id": job_id} for job_id in specs])
    queue_main_steps(connection, specs, "whole")
    return rows


def reserve(connection: Connection, owner: str, wanted: Idempotency, new_id: str) -> str | None:
    """Reserves an idempotency key for `new_id`, or returns the id of the work that holds it.

    Concurrent requests with one key wait for each other on its row.
    """
    name = {"owner": owner, "key_digest": digest(wanted.key)}
    claim = {"request_digest": wanted.request_digest, "resource_id": new_id, "created_at": now()}
    connection.execute(
        insert(IdempotencyRow)
        .values(name | claim)
        .on_conflict_do_update(
            index_elements=list(name),
            set_=claim,
            where=_is_free_for(wanted),
        )
    )
    holder = connection.execute(select(IdempotencyRow).filter_by(**name)).one()
    if holder.request_digest != wanted.request_digest:
        raise Refusal(
            Code.IDEMPOTENCY_CONFLICT,
            f"This Idempotency-Key was used for a different request ({holder.resource_id}). "
            "Use a new key for a new request.",
            param="Idempotency-Key",
        )
    return None if holder.resource_id == new_id else str(holder.resource_id)


def _is_free_for(wanted: Idempotency) -> ColumnElement[bool]:
    """Returns the condition under which a stored idempotency key may be used again.

    A key that the client sent is free after a day. A key inferred from the request is shared by all
    identical requests, so it is always free for a first try. A retry gets the key's work only if
    that is unfinished or has just ended. Older work must belong to another, identical request.
    """
    if wanted.inferred is None:
        return IdempotencyRow.created_at < now(-IDEMPOTENCY_SECONDS)
    if wanted.inferred == "first_try":
        return true()
    held = literal_column("idempotency_keys.resource_id", Text)
    fresh = (
        exists().where(
            table.id == held,
            table.status != "cancelled",
            func.coalesce(table.finished_at, now()) > now(-_RETRIED_WITHIN_SECONDS),
        )
        for table in (JobRow, IngestionRow)
    )
    return ~or_(*fresh)


def check_backlog(connection: Connection, key: ApiKey, limit: int) -> None:
    """Refuses a new job if the key already has `limit` unfinished jobs. Zero means no limit."""
    unfinished = select(func.sum(BacklogRow.jobs)).where(BacklogRow.key_id == key.id)
    if limit and (connection.scalar(unfinished) or 0) >= limit:
        raise Refusal(
            Code.BACKLOG_FULL,
            f"This key has reached its limit of {limit} unfinished jobs. Wait for some to end.",
            retry_after=10,
        )
