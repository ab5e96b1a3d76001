"""Figures about all jobs, each cheap enough to ask for every few seconds."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Float, func, literal_column, select, text

from omnispool.store.database import Database, now
from omnispool.store.jobs.queries import NOT_A_STEP, visible
from omnispool.store.tables import DeliveryRow, IngestionRow, JobRow, MinuteRow

HISTORY_DAYS = 7
_SECONDS_OF_AN_UNKNOWN_JOB = 30

# From a minute before the last one summed, for runs that committed late.
_SUM_MINUTES = text(f"""
    INSERT INTO job_minutes
    SELECT date_trunc('minute', finished_at), model,
        count(*) FILTER (WHERE status = 'succeeded'),
        count(*) FILTER (WHERE status = 'failed'),
        coalesce(sum(media_seconds), 0),
        percentile_cont(0.5) WITHIN GROUP (ORDER BY latency) FILTER (WHERE status = 'succeeded'),
        percentile_cont(0.95) WITHIN GROUP (ORDER BY latency) FILTER (WHERE status = 'succeeded')
    FROM jobs, LATERAL (SELECT date_part('epoch', finished_at - queued_at) AS latency) AS derived
    WHERE parent_id IS NULL AND finished_at >= (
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


@dataclass
class Backlog:
    """Sums up one model's unfinished work. Paused work is left out, as no worker could take it."""

    queued: int = 0  # with the objects of ingestions that have no job yet
    running: int = 0
    oldest_seconds: float = 0
    per_minute: float = 0  # ended lately
    queued_steps: int = 0  # of jobs that count as running
    media_seconds: float = 0  # that are still to be done, as far as can be told

    @property
    def drain_seconds(self) -> float | None:
        """Gives how long the backlog would take at the recent rate."""
        return 60 * (self.queued + self.running) / self.per_minute if self.per_minute else None


@dataclass(frozen=True)
class Interval:
    """Sums up the jobs that ended in one step of a chart."""

    start: datetime
    succeeded: float = 0  # these three are rates: a minute
    failed: float = 0
    media_hours: float = 0
    median_seconds: float | None = None
    p95_seconds: float | None = None


def _seconds_since(moment: ColumnElement[datetime]) -> ColumnElement[float]:
    return func.date_part("epoch", now() - moment, type_=Float)


def sum_minutes(database: Database) -> None:
    """Brings the sums of the latest minutes up to date."""
    with database.transaction() as connection:
        connection.execute(_SUM_MINUTES)


def backlogs(database: Database) -> dict[str, Backlog]:
    """Returns the backlog of each model that has work or had some lately."""
    found: defaultdict[str, Backlog] = defaultdict(Backlog)
    waiting = (
        select(JobRow.model, func.count(), _seconds_since(func.min(JobRow.not_before)))
        .where(
            JobRow.status == literal_column("'queued'"),
            ~JobRow.paused,
            NOT_A_STEP,
        )
        .group_by(JobRow.model)
    )
    by_model = select(JobRow.model, func.count()).group_by(JobRow.model)
    running = by_model.where(JobRow.status == "running", NOT_A_STEP)
    steps = by_model.where(JobRow.status == "queued", ~NOT_A_STEP)
    ingesting = select(IngestionRow.request, IngestionRow.tally).where(
        IngestionRow.status == "running"
    )
    lately = (
        select(
            MinuteRow.model,
            func.sum(MinuteRow.succeeded + MinuteRow.failed),
            _seconds_since(func.min(MinuteRow.minute)),
        )
        .where(MinuteRow.minute > now(-5 * 60))
        .group_by(MinuteRow.model)
    )
    with database.transaction() as connection:
        for model, count, wait in connection.execute(waiting):
            found[model] = Backlog(count, oldest_seconds=max(0, wait))
        for model, count in connection.execute(running):
            found[model].running = count
        for model, count in connection.execute(steps):
            found[model].queued_steps = count
        for request, tally in connection.execute(ingesting):
            # A batch has no model until one of its lines has been read.
            if not request.get("dry_run") and "model" in request.get("job", {}):
                found[request["job"]["model"]].queued += tally.get("pending", 0)
        for model, count, span in connection.execute(lately):
            found[model].per_minute = 60 * count / max(10, span)
        _reckon_media(connection, found)
    return dict(found)


def _reckon_media(connection: Connection, backlogs: dict[str, Backlog]) -> None:
    """A job's length is known only once it is being read. Others count as the mean of those."""
    length = JobRow.expected_seconds
    measured = select(
        JobRow.model, func.count(), func.sum(length), func.sum(length * (1 - JobRow.progress))
    ).where(JobRow.status == "running", NOT_A_STEP, length.is_not(None))
    ended = select(
        MinuteRow.model, func.sum(MinuteRow.succeeded), func.sum(MinuteRow.media_seconds)
    ).where(MinuteRow.minute > now(-5 * 60))
    running: dict[str, Any] = {
        row[0]: row[1:] for row in connection.execute(measured.group_by(JobRow.model))
    }
    lately = {row[0]: row[1:] for row in connection.execute(ended.group_by(MinuteRow.model))}
    for model, backlog in backlogs.items():
        known, their_seconds, seconds_left = running.get(model, (0, 0, 0))
        done, done_seconds = lately.get(model, (0, 0))
        mean = (their_seconds + done_seconds) / max(1, known + done) or _SECONDS_OF_AN_UNKNOWN_JOB
        unknown = max(0, backlog.queued + backlog.running - known)
        backlog.media_seconds = seconds_left + unknown * mean


def history(database: Database, intervals: int, minutes_each: int) -> list[Interval]:
    """Returns the intervals, oldest first.

    Percentiles of several minutes are their mean, weighted by jobs.
    """
    step = timedelta(minutes=minutes_each)
    start = func.date_bin(step, MinuteRow.minute, literal_column("timestamptz 'epoch'")).label(
        "start"
    )
    jobs = func.sum(MinuteRow.succeeded)
    query = select(
        start,
        jobs,
        func.sum(MinuteRow.failed),
        func.sum(MinuteRow.media_seconds),
        func.sum(MinuteRow.median_seconds * MinuteRow.succeeded) / func.nullif(jobs, 0),
        func.sum(MinuteRow.p95_seconds * MinuteRow.succeeded) / func.nullif(jobs, 0),
    )
    with database.transaction() as connection:
        latest = connection.execute(
            select(func.date_bin(step, now(), literal_column("timestamptz 'epoch'")))
        ).scalar_one()
        starts = [latest - step * index for index in reversed(range(intervals))]
        rows = connection.execute(query.where(MinuteRow.minute >= starts[0]).group_by("start"))
        known = {
            at: Interval(
                at,
                good / minutes_each,
                bad / minutes_each,
                media / 3600 / minutes_each,
                median,
                p95,
            )
            for at, good, bad, media, median, p95 in rows
        }
    return [known.get(at, Interval(at)) for at in starts]


def failures_by_cause(database: Database, scope: str | None) -> list[tuple[str, int, str]]:
    """Returns each code, how many jobs are failed with it, and the newest one's message."""
    failed = JobRow.error_code.is_not(None)
    counts = (
        select(JobRow.error_code, func.count())
        .where(failed, visible(scope))
        .group_by(JobRow.error_code)
    )
    newest = select(JobRow.error_message).where(visible(scope)).order_by(JobRow.id.desc()).limit(1)
    with database.transaction() as connection:
        return [
            (str(code), count, connection.scalar(newest.where(JobRow.error_code == code)) or "")
            for code, count in connection.execute(counts.order_by(func.count().desc())).all()
        ]


def undelivered_webhooks(database: Database) -> int:
    """Returns the size of the outbox."""
    with database.transaction() as connection:
        return connection.execute(select(func.count()).select_from(DeliveryRow)).scalar_one()
