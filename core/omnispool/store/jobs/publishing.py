"""Keeping track of which queued jobs have had a message sent to Redis."""

from sqlalchemy import ColumnElement, and_, func, literal_column, select, text, update

from omnispool.queue.publisher import JobQueue, Lane, Ticket
from omnispool.store.database import Database, now
from omnispool.store.tables import JobRow

# Hops through the index from lane to lane; DISTINCT would read the whole backlog.
LANES_WITH_JOBS = """
    WITH RECURSIVE lanes AS (
        (SELECT model, priority FROM jobs WHERE status = 'queued' ORDER BY 1, 2 LIMIT 1)
        UNION ALL
        SELECT next.* FROM lanes, LATERAL (
            SELECT model, priority FROM jobs
            WHERE status = 'queued' AND (model, priority) > (lanes.model, lanes.priority)
            ORDER BY 1, 2 LIMIT 1
        ) AS next
    )
    SELECT model, priority FROM lanes
"""


def publish(database: Database, queue: JobQueue, tickets: list[Ticket]) -> int:
    """Sends committed jobs to Redis, and returns how many it took.

    The rest are left for the scheduler.
    """
    if unsent := queue.publish(tickets):
        with database.transaction() as connection:
            connection.execute(
                update(JobRow)
                .where(JobRow.id.in_([ticket.job_id for ticket in unsent]))
                .values(published_at=None)
            )
    return len(tickets) - len(unsent)


def lanes_with_jobs(database: Database) -> list[Lane]:
    """Returns each lane that has a queued job."""
    with database.transaction() as connection:
        return [Lane(*row) for row in connection.execute(text(LANES_WITH_JOBS))]


def _queued_in(lane: Lane) -> ColumnElement[bool]:
    # A literal, so that a prepared statement can still use the partial index.
    queued = JobRow.status == literal_column("'queued'")
    in_lane = and_(JobRow.model == lane.model, JobRow.priority == lane.priority)
    return and_(queued, in_lane, ~JobRow.paused)


def published_in(lane: Lane) -> ColumnElement[bool]:
    """Returns the condition for jobs that a worker may start. Each should have a message."""
    return and_(_queued_in(lane), JobRow.published_at.is_not(None))


def count_published(database: Database, lane: Lane) -> int:
    """Returns how many messages the lane should hold."""
    with database.transaction() as connection:
        return connection.execute(select(func.count()).where(published_in(lane))).scalar_one()


def mark_lost(database: Database, lane: Lane, count: int) -> int:
    """Has this many jobs published again. The newest, so that the others keep their turn."""
    lost = (
        select(JobRow.id)
        .where(published_in(lane))
        .order_by(JobRow.published_at.desc())
        .limit(count)
        .with_for_update(skip_locked=True)
        .cte()
    )
    with database.transaction() as connection:
        statement = update(JobRow).where(JobRow.id == lost.c.id).values(published_at=None)
        return connection.execute(statement).rowcount


def take_unpublished(database: Database, lane: Lane, limit: int) -> list[Ticket]:
    """Marks due jobs as published, and returns the tickets to send for them."""
    due = (
        select(JobRow.id)
        .where(_queued_in(lane), JobRow.published_at.is_(None), JobRow.not_before <= now())
        .order_by(JobRow.published_at, JobRow.id)
        .limit(limit)
        .with_for_update(skip_locked=True)
        .cte()
    )
    with database.transaction() as connection:
        rows = connection.execute(
            update(JobRow)
            .where(JobRow.id == due.c.id)
            .values(published_at=now())
            .returning(JobRow.id)
        ).all()
    return [Ticket(row.id, lane) for row in sorted(rows)]
