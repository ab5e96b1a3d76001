"""The dashboard's queries: an ingestion's items and failures, and all unfinished ingestions."""

from dataclasses import dataclass

from sqlalchemy import and_, case, func, or_, select

from omnispool.ingestions.spec import ItemState
from omnispool.schemas.ingestions import Ingestion
from omnispool.settings import DAY_SECONDS
from omnispool.storage.uris import without_secrets
from omnispool.store.database import Database, now
from omnispool.store.ingestions.outcomes import status_of
from omnispool.store.ingestions.records import IS_NOT_BLANK, describe, shown_failure
from omnispool.store.tables import IngestionRow, ItemRow, JobRow

MOST_FAILURES_COUNTED = 10_000
_ONLY_ACTIVE: tuple[ItemState, ...] = ("active",)

STATES_SHOWN_AS: dict[str, tuple[ItemState, ...]] = {
    "unfinished": ("active", "pending", "planned"),
    "succeeded": ("succeeded",),
    "failed": ("failed", "invalid"),
    "cancelled": ("cancelled",),
    "skipped": ("reused",),
}


@dataclass(frozen=True)
class ListedItem:
    """Describes one item. `job_status` is None if the item has no job, or its job was erased."""

    id: int
    uri: str
    line: int | None
    status: str
    job_id: str | None
    job_status: str | None
    error_code: str | None
    error_message: str | None


@dataclass(frozen=True)
class Cause:
    """Sums up the objects that have failed with one code."""

    code: str
    objects: int
    # How many of the objects can be retried. Invalid rows and items whose jobs were erased cannot.
    retriable: int
    message: str


@dataclass(frozen=True)
class OpenIngestion:
    is_paused: bool
    # True while the source is being listed. For a watched source, only the first listing counts.
    is_listing: bool
    setback: str | None


def list_items(
    database: Database, ingestion: Ingestion, shown_as: str, cause: str, limit: int, after: int
) -> list[ListedItem]:
    """Returns up to `limit` items after the id `after`, filtered by status or by error code."""
    page = select(ItemRow).where(ItemRow.ingestion_id == ingestion.id, ItemRow.id > after)
    page = (page.filter_by(error_code=cause) if cause else page).order_by(ItemRow.id).limit(limit)
    states = STATES_SHOWN_AS.get("failed" if cause else shown_as)
    # In a cancelled ingestion, items that never got a job stay `pending` but show as cancelled.
    if ingestion.status == "cancelled" and not cause:
        states = {"cancelled": ("cancelled", "pending"), "unfinished": _ONLY_ACTIVE}.get(
            shown_as, states
        )
    with database.transaction() as connection:
        # Query each state separately, because the index is ordered by id only within a state.
        queries = [page.filter_by(state=state) for state in states or ()]
        queries = queries or [page.where(ItemRow.state != "repeated")]
        rows = [row for query in queries for row in connection.execute(query)]
        rows = sorted(rows, key=lambda row: row.id)[:limit]
        jobs = select(JobRow.id, JobRow.status).where(JobRow.id.in_([row.job_id for row in rows]))
        statuses = {job.id: job.status for job in connection.execute(jobs)}
    return [
        ListedItem(
            row.id,
            without_secrets(row.uri),
            row.line,
            "skipped"
            if row.state == "reused"
            else status_of(row.state, statuses.get(row.job_id), ingestion),
            row.job_id,
            statuses.get(row.job_id),
            row.error_code,
            row.error_message,
        )
        for row in rows
    ]


def list_causes(database: Database, ingestion_id: str) -> list[Cause]:
    """Returns the causes of up to MOST_FAILURES_COUNTED failures, the commonest first."""
    can_run = and_(ItemRow.state == "failed", IS_NOT_BLANK)
    failed = (
        select(ItemRow.error_code, ItemRow.error_message, can_run.label("can_run"))
        .where(ItemRow.ingestion_id == ingestion_id, ItemRow.state.in_(STATES_SHOWN_AS["failed"]))
        .limit(MOST_FAILURES_COUNTED)
        .subquery()
    )
    retriable = func.count(case((failed.c.can_run, 1)))
    query = select(failed.c.error_code, func.count(), retriable, func.min(failed.c.error_message))
    query = query.group_by(failed.c.error_code).order_by(func.count().desc(), failed.c.error_code)
    with database.transaction() as connection:
        return [Cause(*row) for row in connection.execute(query)]


def open_ingestions(database: Database) -> list[OpenIngestion]:
    """Returns every owner's running and paused ingestions."""
    query = select(IngestionRow).where(IngestionRow.status.in_(("running", "paused")))
    with database.transaction() as connection:
        rows = connection.execute(query).all()
    return [
        OpenIngestion(
            row.status == "paused",
            row.listing_due_at is not None and not (row.request.get("watch") and row.listing),
            (shown_failure(row) or {}).get("message"),
        )
        for row in rows
    ]


def ingestions_with_failures(database: Database) -> list[Ingestion]:
    """Returns every owner's newest ingestions that have failed, or have files that did."""
    has_failed = or_(
        IngestionRow.error_code.is_not(None),
        *(IngestionRow.tally[state].as_float() > 0 for state in STATES_SHOWN_AS["failed"]),
    )
    is_recent = func.coalesce(IngestionRow.finished_at, now()) > now(-7 * DAY_SECONDS)
    query = select(IngestionRow).where(~IngestionRow.expired, is_recent, has_failed)
    with database.transaction() as connection:
        rows = connection.execute(query.order_by(IngestionRow.id.desc()).limit(10)).all()
        return [describe(connection, row) for row in rows]


def models_in_use(database: Database, ingestion_ids: list[str]) -> dict[str, list[str]]:
    """Returns the models of each ingestion's newest jobs, as manifest rows may name their own."""
    newest = select(JobRow.model).order_by(JobRow.id.desc()).limit(500)
    with database.transaction() as connection:
        return {
            each: sorted(set(connection.scalars(newest.filter_by(ingestion_id=each))))
            for each in ingestion_ids
        }
