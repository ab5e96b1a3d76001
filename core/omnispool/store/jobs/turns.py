"""Each owner's queued jobs as a line of their own, so that workers can serve owners in turn."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text

from omnispool.queue.publisher import Lane
from omnispool.store.database import Database

_PUBLISHED = """
    status = 'queued' AND published_at IS NOT NULL AND NOT paused
    AND model = :model AND priority = :priority
"""
# Hops through the index from line to line, so a long backlog costs no more than a short one.
_LINES = text(f"""
    WITH RECURSIVE lines AS (
        (
            SELECT owner, has_urls, is_step, queued_at FROM jobs WHERE {_PUBLISHED}
            ORDER BY 1, 2, 3, 4 LIMIT 1
        )
        UNION ALL
        SELECT next.* FROM lines, LATERAL (
            SELECT owner, has_urls, is_step, queued_at FROM jobs
            WHERE {_PUBLISHED}
                AND (owner, has_urls, is_step) > (lines.owner, lines.has_urls, lines.is_step)
            ORDER BY 1, 2, 3, 4 LIMIT 1
        ) AS next
    )
    SELECT * FROM lines
""")
FIRST_JOBS_OF_A_LINE = f"""
    SELECT id FROM jobs
    WHERE {_PUBLISHED} AND owner = :owner AND has_urls = :has_urls AND is_step = :is_step
    ORDER BY queued_at, id LIMIT :count FOR UPDATE SKIP LOCKED
"""


@dataclass(frozen=True)
class WaitingLine:
    """Holds those of one owner's jobs in one lane that need the same things of a worker."""

    lane: Lane
    owner: str
    has_urls: bool
    is_of_steps: bool  # they are the steps of jobs that have begun
    oldest: datetime

    def first_jobs(self, count: int) -> dict[str, Any]:
        """Returns the parameters with which FIRST_JOBS_OF_A_LINE finds this many of them."""
        lane = {"model": self.lane.model, "priority": self.lane.priority}
        line = {"owner": self.owner, "has_urls": self.has_urls, "is_step": self.is_of_steps}
        return lane | line | {"count": count}


def waiting_lines(database: Database, lane: Lane) -> list[WaitingLine]:
    """Returns each line of the lane that has a job which could start."""
    with database.transaction() as connection:
        rows = connection.execute(_LINES, {"model": lane.model, "priority": lane.priority})
        return [WaitingLine(lane, *row) for row in rows]
