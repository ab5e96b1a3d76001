"""Each owner's queued jobs as a line of their own, so that workers can serve owners in turn."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ScalarSelect, select, text

from omnispool.queue.publisher import Lane
from omnispool.store.database import Database
from omnispool.store.jobs.publishing import published_in
from omnispool.store.tables import JobRow

_PUBLISHED = (
    "status = 'queued' AND published_at IS NOT NULL AND model = :model AND priority = :priority"
)
# Hops through the index from line to line, so a long backlog costs no more than a short one.
_LINES = text(f"""
    WITH RECURSIVE lines AS (
        (SELECT owner, has_urls, queued_at FROM jobs WHERE {_PUBLISHED} ORDER BY 1, 2, 3 LIMIT 1)
        UNION ALL
        SELECT next.* FROM lines, LATERAL (
            SELECT owner, has_urls, queued_at FROM jobs
            WHERE {_PUBLISHED} AND (owner, has_urls) > (lines.owner, lines.has_urls)
            ORDER BY 1, 2, 3 LIMIT 1
        ) AS next
    )
    SELECT * FROM lines
""")


@dataclass(frozen=True)
class WaitingLine:
    """One owner's jobs in one lane. Those with URLs stand apart, as they need a download too."""

    lane: Lane
    owner: str
    has_urls: bool
    oldest: datetime

    def first_job(self) -> ScalarSelect[str]:
        """A subquery for the id of its oldest job that no other worker is claiming."""
        return (
            select(JobRow.id)
            .where(published_in(self.lane))
            .filter_by(owner=self.owner, has_urls=self.has_urls)
            .order_by(JobRow.queued_at, JobRow.id)
            .limit(1)
            .with_for_update(skip_locked=True)
            .correlate(None)
            .scalar_subquery()
        )


def waiting_lines(database: Database, lane: Lane) -> list[WaitingLine]:
    with database.transaction() as connection:
        rows = connection.execute(_LINES, {"model": lane.model, "priority": lane.priority})
        return [WaitingLine(lane, *row) for row in rows]
