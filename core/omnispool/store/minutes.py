"""Per-minute totals of finished jobs, for the dashboard's charts."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select, text

from omnispool.store.database import Database, now
from omnispool.store.tables import MinuteRow

HISTORY_DAYS = 7

# Summing starts one minute before the latest stored minute, to include jobs that committed late.
_SUM_MINUTES = text(f"""
    INSERT INTO job_minutes
    SELECT date_trunc('minute', finished_at), model,
        count(*) FILTER (WHERE status = 'succeeded'),
        count(*) FILTER (WHERE status = 'failed'),
        coalesce(sum(media_seconds), 0),
        percentile_cont(0.5) WITHIN GROUP (ORDER BY latency) FILTER (WHERE status = 'succeeded'),
        percentile_cont(0.95) WITHIN GROUP (ORDER BY latency) FILTER (WHERE status = 'succeeded')
    FROM jobs, LATERAL (SELECT date_part('epoch', finished_at - queued_at) AS latency) AS derived
    WHERE finished_at >= (
        SELECT coalesce(
            max(minute) - interval '1 minute',
            date_trunc('minute', now()) - interval '{HISTORY_DAYS} days'
        ) FROM job_minutes
    )
    GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (minute, model) DO UPDATE SET
        (succeeded, failed, media_seconds, median_seconds, p95_seconds) = (
            excluded.succeeded, excluded.failed, excluded.media_seconds,
            excluded.median_seconds, excluded.p95_seconds
        )
""")


@dataclass(frozen=True)
class Interval:
    """One bar of a chart. Each figure is the highest of any minute in the interval."""

    start: datetime
    ended: float = 0
    failed: float = 0
    media_hours: float = 0
    median_seconds: float | None = None
    p95_seconds: float | None = None


def sum_minutes(database: Database) -> None:
    with database.transaction() as connection:
        connection.execute(_SUM_MINUTES)


def history(database: Database, intervals: int, minutes_each: int) -> list[Interval]:
    """Returns job statistics for the latest intervals of `minutes_each` minutes, oldest first.

    Each figure is the highest of any minute in its interval. A minute's latency percentiles are
    averaged over the models, weighted by their succeeded jobs.
    """
    width, epoch = timedelta(minutes=minutes_each), text("timestamptz 'epoch'")
    jobs = func.nullif(func.sum(MinuteRow.succeeded), 0)
    minutes = select(
        func.date_bin(width, MinuteRow.minute, epoch).label("start"),
        func.sum(MinuteRow.succeeded + MinuteRow.failed).label("ended"),
        func.sum(MinuteRow.failed).label("failed"),
        (func.sum(MinuteRow.media_seconds) / 3600).label("media_hours"),
        (func.sum(MinuteRow.median_seconds * MinuteRow.succeeded) / jobs).label("median"),
        (func.sum(MinuteRow.p95_seconds * MinuteRow.succeeded) / jobs).label("p95"),
    ).group_by(MinuteRow.minute)
    with database.transaction() as connection:
        latest = connection.execute(select(func.date_bin(width, now(), epoch))).scalar_one()
        starts = [latest - width * index for index in reversed(range(intervals))]
        start, *figures = minutes.where(MinuteRow.minute >= starts[0]).subquery().columns
        rows = connection.execute(select(start, *map(func.max, figures)).group_by(start))
        known = {row.start: Interval(*row) for row in rows}
    return [known.get(at, Interval(at)) for at in starts]
