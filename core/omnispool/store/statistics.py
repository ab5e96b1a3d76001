"""Statistics over all jobs, each cheap enough to query every few seconds."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, exists, func, literal, literal_column, null, select

from omnispool.jobs.pace import Downtime, Pace, Run, reckon_pace
from omnispool.store.database import Database, now, seconds_since
from omnispool.store.tables import DeliveryRow, IngestionRow, JobRow, PendingTranscriptRow, StepRow
from omnispool.store.workers import WorkerReport, known_workers

# A model's throughput is estimated from the jobs that ended in this many seconds, using at most
# this many jobs.
_LOOK_BACK_SECONDS, _LOOK_BACK_JOBS = 300, 2000


@dataclass
class Backlog:
    """One model's unfinished work. Paused work is left out, since no worker could take it."""

    queued: int = 0  # includes ingestions' objects that have no job yet
    running: int = 0  # excludes jobs that only wait for a text model's answers
    oldest_seconds: float = 0
    queued_steps: int = 0  # the stretches, questions and embeddings of running jobs
    pace: Pace = field(default_factory=Pace)
    held_by: Counter[str] = field(default_factory=Counter)  # counts running steps by worker id


def backlogs(database: Database) -> dict[str, Backlog]:
    found: defaultdict[str, Backlog] = defaultdict(Backlog)
    oldest = seconds_since(func.min(StepRow.not_before))
    children = func.count().filter(StepRow.kind.in_(("stretch", "question", "embedding")))
    waiting = (
        select(StepRow.model, func.count(), children, oldest)
        .where(StepRow.status == literal_column("'queued'"), ~StepRow.paused)
        .group_by(StepRow.model)
    )
    held = (
        select(StepRow.model, StepRow.worker, func.count())
        .where(StepRow.status == literal_column("'running'"))
        .group_by(StepRow.model, StepRow.worker)
    )
    ingesting = select(IngestionRow.request, IngestionRow.tally).where(
        IngestionRow.status == "running"
    )
    workers = known_workers(database)
    with database.transaction() as connection:
        moment = connection.execute(select(now())).scalar_one()
        for model, count, steps, wait in connection.execute(waiting):
            found[model] = Backlog(count - steps, oldest_seconds=max(0, wait), queued_steps=steps)
        for model, worker, count in connection.execute(held):
            found[model].held_by[str(worker)] = count
        # Include the model of every running job. The steps alone would miss the speech model of a
        # job that only waits for a text model to answer its questions.
        for model in connection.scalars(
            select(JobRow.model).filter_by(status="running").distinct()
        ):
            found.setdefault(model, Backlog())
        for request, tally in connection.execute(ingesting):
            # An OpenAI batch has no model until a line of its input file has been read.
            if not request.get("dry_run") and "model" in request.get("job", {}):
                found[request["job"]["model"]].queued += tally.get("pending", 0)
        for model, backlog in found.items():
            runs, look_back = _recent_runs(connection, model)
            backlog.running = sum(run.ended is None for run in runs)
            down = latest_downtime([each for each in workers if each.model == model], moment)
            runs = [down.left_out_of_run(run) for run in runs]
            backlog.pace = reckon_pace(runs, backlog.queued, down.left_out_of(look_back))
    return dict(found)


def latest_downtime(workers: list[WorkerReport], moment: datetime) -> Downtime:
    ready_since, earlier_ends = 0.0, []
    for worker in workers:
        details, silence = worker.details, (moment - (worker.seen_at or moment)).total_seconds()
        if details.ready_seconds is None:
            continue
        if not worker.is_alive:
            earlier_ends.append(silence)
            continue
        ready_since = max(ready_since, silence + details.ready_seconds)
        if details.break_seconds:
            earlier_ends.append(silence + details.ready_seconds + details.break_seconds)
    return Downtime(min(earlier_ends, default=0), ready_since)


def _recent_runs(connection: Connection, model: str) -> tuple[list[Run], float]:
    """Returns the running and recently ended jobs, and how many seconds back they reach."""
    its_jobs = select(func.coalesce(seconds_since(JobRow.started_at), 0)).where(
        JobRow.model == model
    )
    # Once a job has its transcript, it is finished as far as this model is concerned.
    is_its_transcript = PendingTranscriptRow.job_id == JobRow.id
    running = its_jobs.add_columns(null(), JobRow.expected_seconds, JobRow.progress).where(
        JobRow.status == "running", ~exists().where(is_its_transcript)
    )
    transcribed = (
        its_jobs.add_columns(
            seconds_since(PendingTranscriptRow.stored_at),
            func.coalesce(JobRow.expected_seconds, 0),  # a null length would mean a failed run
            literal(1),
        )
        .join_from(JobRow, PendingTranscriptRow, is_its_transcript)
        .where(JobRow.status == "running")
    )
    ended = (
        its_jobs.add_columns(seconds_since(JobRow.finished_at), JobRow.media_seconds, literal(1))
        .where(JobRow.finished_at > now(-_LOOK_BACK_SECONDS))
        .where(JobRow.status != "cancelled", JobRow.started_at.is_not(None))
        .order_by(JobRow.finished_at.desc())
        .limit(_LOOK_BACK_JOBS)
    )
    runs = [Run(*row) for row in connection.execute(ended)]
    look_back = (runs[-1].ended or 0) if len(runs) == _LOOK_BACK_JOBS else _LOOK_BACK_SECONDS
    lately = transcribed.where(PendingTranscriptRow.stored_at > now(-look_back))
    runs += [Run(*row) for query in (running, lately) for row in connection.execute(query)]
    return runs, look_back


def failures_by_cause(database: Database) -> list[tuple[str, int, str]]:
    """Returns each error code, its number of failed jobs and the newest one's message."""
    counts = select(JobRow.error_code, func.count()).where(JobRow.error_code.is_not(None))
    counts = counts.group_by(JobRow.error_code)
    newest = select(JobRow.error_message).order_by(JobRow.id.desc()).limit(1)
    with database.transaction() as connection:
        by_code = Counter({str(code): count for code, count in connection.execute(counts)})
        return [
            (code, count, connection.scalar(newest.where(JobRow.error_code == code)) or "")
            for code, count in by_code.most_common()
        ]


def undelivered_webhooks(database: Database) -> int:
    with database.transaction() as connection:
        return connection.execute(select(func.count()).select_from(DeliveryRow)).scalar_one()
