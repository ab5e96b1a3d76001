"""Figures about all jobs, each cheap enough to ask for every few seconds."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sqlalchemy import Connection, func, literal_column, select

from omnispool.jobs.pace import Pace, Run, reckon_pace
from omnispool.store.database import Database, now, seconds_since
from omnispool.store.jobs.queries import NOT_A_STEP, visible
from omnispool.store.tables import DeliveryRow, IngestionRow, JobRow

# The pace is taken from this long at the most, or from this many jobs that have ended.
_LOOK_BACK_SECONDS, _LOOK_BACK_JOBS = 300, 2000


@dataclass
class Backlog:
    """Sums up one model's unfinished work. Paused work is left out, as no worker could take it."""

    queued: int = 0  # with the objects of ingestions that have no job yet
    running: int = 0
    oldest_seconds: float = 0
    queued_steps: int = 0  # of jobs that count as running
    pace: Pace = field(default_factory=Pace)
    held_by: Counter[str] = field(default_factory=Counter)  # jobs and steps, for each worker's id


def backlogs(database: Database) -> dict[str, Backlog]:
    """Returns the backlog of each model that has work or had some lately."""
    found: defaultdict[str, Backlog] = defaultdict(Backlog)
    waiting = (
        select(JobRow.model, func.count(), seconds_since(func.min(JobRow.not_before)))
        .where(JobRow.status == literal_column("'queued'"), ~JobRow.paused, NOT_A_STEP)
        .group_by(JobRow.model)
    )
    by_model = select(JobRow.model, func.count()).group_by(JobRow.model)
    steps = by_model.where(JobRow.status == "queued", ~NOT_A_STEP)
    held = by_model.add_columns(JobRow.worker).where(JobRow.status == "running")
    ingesting = select(IngestionRow.request, IngestionRow.tally).where(
        IngestionRow.status == "running"
    )
    with database.transaction() as connection:
        for model, count, wait in connection.execute(waiting):
            found[model] = Backlog(count, oldest_seconds=max(0, wait))
        for model, count in connection.execute(steps):
            found[model].queued_steps = count
        for model, count, worker in connection.execute(held.group_by(JobRow.worker)):
            if worker:  # a job that waits for its steps has none
                found[model].held_by[worker] = count
        for request, tally in connection.execute(ingesting):
            # A batch has no model until one of its lines has been read.
            if not request.get("dry_run") and "model" in request.get("job", {}):
                found[request["job"]["model"]].queued += tally.get("pending", 0)
        runs, look_back = _recent_runs(connection)
    for model in {*found, *runs}:
        found[model].running = sum(run.ended is None for run in runs[model])
        found[model].pace = reckon_pace(runs[model], found[model].queued, look_back)
    return dict(found)


def _recent_runs(connection: Connection) -> tuple[defaultdict[str, list[Run]], float]:
    """Also gives the seconds for which none that ended is missing."""
    began = func.coalesce(seconds_since(JobRow.started_at), 0)
    running = select(JobRow.model, began, JobRow.expected_seconds, JobRow.progress)
    ended = (
        select(JobRow.model, began, seconds_since(JobRow.finished_at), JobRow.media_seconds)
        .where(JobRow.finished_at > now(-_LOOK_BACK_SECONDS), JobRow.status != "cancelled")
        .where(NOT_A_STEP, JobRow.started_at.is_not(None))
        .order_by(JobRow.finished_at.desc())
        .limit(_LOOK_BACK_JOBS)
    )
    runs: defaultdict[str, list[Run]] = defaultdict(list)
    for model, start, length, progress in connection.execute(
        running.where(JobRow.status == "running", NOT_A_STEP)
    ):
        runs[model].append(Run(start, None, length, progress))
    rows = connection.execute(ended).all()
    for model, start, end, length in rows:
        runs[model].append(Run(start, end, length, 1))
    return runs, rows[-1][2] if len(rows) == _LOOK_BACK_JOBS else _LOOK_BACK_SECONDS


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
