"""The steps of a job whose transcript is done, and whose questions are asked on other workers.

The finished transcript is kept as a step that has succeeded, until the job's result holds it.
"""

from typing import Any

from sqlalchemy import Connection, Row, delete, func, select

from omnispool.queue.publisher import Ticket
from omnispool.schemas.requests import Question
from omnispool.schemas.results import QuestionAnswer
from omnispool.store.database import Database, now
from omnispool.store.jobs.leases import Lease, held
from omnispool.store.jobs.queries import error_of
from omnispool.store.jobs.state_changes import change
from omnispool.store.jobs.steps import insert_step, lock_if_held
from omnispool.store.tables import CheckpointRow, JobRow
from omnispool.store.usage import count_transcript

TRANSCRIPT_STEP = 0

_SHARE_OF_TRANSCRIPT = 0.9


def queue_questions(
    database: Database,
    lease: Lease,
    transcript: dict[str, Any],
    etag: str | None,
    questions: list[Question],
) -> list[Ticket]:
    """Stores the transcript in place of all that it was made from, and queues the questions.

    This is safe to repeat, and does nothing if the lease is lost.
    """
    its_steps = JobRow.parent_id == lease.job_id
    with database.transaction() as connection:
        job = lock_if_held(connection, lease)
        if job is None or _has_transcript(connection, lease.job_id):
            return []
        stretches = connection.scalar(select(func.max(JobRow.step_number)).where(its_steps)) or 0
        connection.execute(delete(JobRow).where(its_steps))
        connection.execute(delete(CheckpointRow).filter_by(job_id=job.id))
        change(connection, held(lease), "transcribed", has_steps=True)
        if not job.spec.get("redact"):  # such a job gives out no text before it has succeeded
            count_transcript(connection, job, transcript)
        return insert_question_steps(
            connection, job, transcript, etag, questions, {}, stretches + 1
        )


def insert_question_steps(
    connection: Connection,
    job: Row[Any],
    transcript: Any,
    etag: str | None,
    questions: list[Question],
    answers: dict[str, dict[str, Any]],
    first_number: int = 1,
    **changes: Any,
) -> list[Ticket]:
    """Gives a locked job its transcript, as JSON or as SQL, and a step for each question.

    Those that are among `answers` have succeeded already. Returns the tickets of the others.
    """
    done: dict[str, Any] = {"status": "succeeded", "progress": 1}
    done |= {"finished_at": now(), "published_at": None}
    kept = done | {"result": transcript}
    holds = {"transcript": True, "etag": etag}
    insert_step(connection, job, TRANSCRIPT_STEP, holds, _SHARE_OF_TRANSCRIPT, **kept)
    tickets = []
    for number, question in enumerate(questions, first_number):
        share = (1 - _SHARE_OF_TRANSCRIPT) / len(questions)
        step = (connection, job, number, {"question": question.name}, share)
        if question.name in answers:
            insert_step(*step, model=question.model, result=answers[question.name], **done)
        else:
            tickets.append(insert_step(*step, model=question.model, **changes))
    return tickets


def has_transcript(database: Database, job_id: str) -> bool:
    """Says whether the job has got as far as its questions."""
    with database.transaction() as connection:
        return _has_transcript(connection, job_id)


def _has_transcript(connection: Connection, job_id: str) -> bool:
    step = select(JobRow.id).filter_by(parent_id=job_id, step_number=TRANSCRIPT_STEP)
    return connection.scalar(step) is not None


def etag_of_an_earlier_run(database: Database, job_id: str) -> str | None:
    """Returns the version of the object that a job had transcribed before it was retried."""
    run = select(JobRow.run).filter_by(id=job_id).correlate(None).scalar_subquery()
    step = select(JobRow.step).filter_by(parent_id=job_id, step_number=TRANSCRIPT_STEP)
    with database.transaction() as connection:
        return (connection.scalar(step.where(JobRow.run < run)) or {}).get("etag")


def load_answers(database: Database, job_id: str) -> dict[str, QuestionAnswer]:
    """Returns what came of each question that has ended, in order."""
    query = (
        select(JobRow.step, JobRow.model, JobRow.result, JobRow.error_code, JobRow.error_message)
        .where(JobRow.parent_id == job_id, JobRow.step_number != TRANSCRIPT_STEP)
        .where(JobRow.status.in_(("succeeded", "failed")))
        .order_by(JobRow.step_number)
    )
    with database.transaction() as connection:
        steps = connection.execute(query).all()
    return {
        step.step["question"]: QuestionAnswer.model_validate(
            step.result or {"model": step.model, "error": error_of(step)}
        )
        for step in steps
    }
