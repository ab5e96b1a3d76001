"""The batches of segments that a running job stores for streams, until its result replaces them.

A job's batches are in order by step and then by number. A job that is not split counts as step 1.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from omnispool.schemas.jobs import JobSummary
from omnispool.store.database import Database
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL, notify
from omnispool.store.jobs.queries import WITHOUT_RESULT, job_from_row, no_such_job, visible
from omnispool.store.tables import JobRow, SegmentBatchRow

_BATCHES_A_READ = 50


@dataclass(frozen=True)
class SegmentBatch:
    """Segments, as JSON values, that no later window can change."""

    number: int  # this batch's position among its step's batches, from 0
    segments: list[dict[str, Any]]
    is_last: bool = False  # True if the step has no more batches


class Place(NamedTuple):
    """The batch that a stream reads next."""

    step: int = 1
    number: int = 0


@dataclass(frozen=True)
class JobSoFar:
    """A job as it is now, and the next of its segments for one stream."""

    job: JobSummary
    # How many times streamed segments were withdrawn, so that streams had to start again.
    reset_count: int
    segments: list[dict[str, Any]]
    next_place: Place
    has_more: bool


def add_segments(
    connection: Connection, job_id: str, step: int, batches: list[SegmentBatch]
) -> None:
    """Stores consecutive batches of a locked job.

    An attempt that resumes sends the same batches again, and those are skipped. They differ only
    if the input has changed, and then the stored ones are withdrawn.
    """
    of_step = (SegmentBatchRow.job_id == job_id, SegmentBatchRow.step == step)
    columns = (SegmentBatchRow.number, SegmentBatchRow.segments, SegmentBatchRow.is_last)
    these = SegmentBatchRow.number.between(batches[0].number, batches[-1].number)
    rows = connection.execute(select(*columns).where(*of_step, these))
    stored = {row.number: SegmentBatch(*row) for row in rows}
    new = next((i for i, batch in enumerate(batches) if stored.get(batch.number) != batch), None)
    if new is None:
        return
    if batches[new].number in stored:
        from_here = SegmentBatchRow.number >= batches[new].number
        withdraw_segments(connection, job_id, *of_step, from_here)
    connection.execute(
        insert(SegmentBatchRow).values(job_id=job_id, step=step), list(map(vars, batches[new:]))
    )


def withdraw_segments(connection: Connection, job_id: str, *which: ColumnElement[bool]) -> None:
    """Deletes a locked job's matching batches. If there were any, its streams must begin again."""
    if connection.execute(delete(SegmentBatchRow).filter_by(job_id=job_id).where(*which)).rowcount:
        # The input has changed, so the speech that comes now is new and counts toward usage.
        afresh = {"counted_seconds": 0, "is_counted": False}
        resets = {"stream_reset_count": JobRow.stream_reset_count + 1}
        connection.execute(update(JobRow).filter_by(id=job_id).values(afresh | resets))
        notify(connection, JOB_ADVANCED_CHANNEL, job_id)


def read_so_far(
    database: Database, job_id: str, visible_owner: str | None, place: Place
) -> JobSoFar:
    """Returns the job, with the next of its stored segments from `place` on."""
    with database.transaction() as connection:
        # Read the job before its segments. If the job changes after this read, a notification makes
        # the stream read again, so no change is missed.
        job = connection.execute(
            select(*WITHOUT_RESULT).where(JobRow.id == job_id, visible(visible_owner))
        ).first()
        if job is None:
            raise no_such_job(job_id)

        # Read only this step's batches. Later steps' text cannot be streamed until this step's is.
        rows = connection.execute(
            select(SegmentBatchRow)
            .filter_by(job_id=job_id, step=place.step)
            .where(SegmentBatchRow.number >= place.number)
            .order_by(SegmentBatchRow.number)
            .limit(_BATCHES_A_READ)
        ).all()
    segments = [segment for row in rows for segment in row.segments]
    step_ended = bool(rows) and rows[-1].is_last
    place = Place(place.step + 1) if step_ended else Place(place.step, place.number + len(rows))
    has_more = step_ended or len(rows) == _BATCHES_A_READ
    return JobSoFar(job_from_row(job), job.stream_reset_count, segments, place, has_more)
