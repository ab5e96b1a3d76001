"""The steps of a job whose transcript is done, and whose questions are asked on other workers."""

from typing import Any

from sqlalchemy import Connection, Row, Text, cast, func, insert, select

from omnispool.schemas.requests import Question
from omnispool.schemas.results import Notice, QuestionAnswer
from omnispool.store.database import Database
from omnispool.store.jobs.leases import Lease
from omnispool.store.jobs.queries import error_of
from omnispool.store.jobs.state_changes import change_step, lock_if_held
from omnispool.store.jobs.steps import SHARE_OF_TRANSCRIPT, delete_children, insert_child
from omnispool.store.tables import PendingTranscriptRow, StepRow
from omnispool.store.usage import count_transcript


def queue_questions(
    database: Database,
    lease: Lease,
    transcript: dict[str, Any],
    etag: str | None,
    questions: list[Question],
) -> None:
    """Stores the transcript, deletes the job's stretches and checkpoints, and queues its questions.

    This is safe to repeat, and does nothing if the lease is lost.
    """
    with database.transaction() as connection:
        job = lock_if_held(connection, lease)
        if job is None or _describe_transcript(connection, lease.job_id):
            return
        # The questions are numbered after the stretches, so that the job's events tell them apart.
        last_number = connection.scalar(select(func.max(StepRow.number)).filter_by(job_id=job.id))
        delete_children(connection, job.id)
        change_step(connection, lease, "transcribed", kind="join")
        # Record the transcript's usage at once, except with `redact`: such a job gives the user no
        # text until it has succeeded.
        if not job.spec.get("redact"):
            count_transcript(connection, job, transcript)
        insert_questions(connection, job, transcript, etag, questions, {}, (last_number or 0) + 1)


def insert_questions(
    connection: Connection,
    job: Row[Any],
    transcript: Any,
    etag: str | None,
    questions: list[Question],
    answers: dict[str, dict[str, Any]],
    first_number: int = 1,
    is_reused: bool = False,
) -> None:
    """Stores a locked job's transcript, and adds a step for each question and embedding model.

    `transcript` is a JSON value or an SQL subquery. A question that is already in `answers` gets a
    step that has succeeded.
    """
    stored = {"job_id": job.id, "transcript": transcript, "etag": etag, "run": job.run}
    connection.execute(insert(PendingTranscriptRow).values(stored | {"is_reused": is_reused}))
    models = job.spec.get("embedding_models", [])
    share = (1 - SHARE_OF_TRANSCRIPT) / max(1, len(questions) + len(models))
    for number, model in enumerate(models, first_number + len(questions)):
        insert_child(connection, job, number, kind="embedding", model=model, share=share)
    for number, question in enumerate(questions, first_number):
        values: dict[str, Any] = {
            "kind": "question",
            "model": question.model,
            "input": {"question": question.name},
            "share": share,
        }
        if question.name in answers:
            values |= {"status": "succeeded", "progress": 1, "output": answers[question.name]}
        insert_child(connection, job, number, **values)


def describe_transcript(database: Database, job_id: str) -> Row[str | None, int, bool] | None:
    """Returns the `etag`, `run` and `is_reused` of the job's pending transcript, if it has one."""
    with database.transaction() as connection:
        return _describe_transcript(connection, job_id)


def _describe_transcript(connection: Connection, job_id: str) -> Row[str | None, int, bool] | None:
    query = select(
        PendingTranscriptRow.etag, PendingTranscriptRow.run, PendingTranscriptRow.is_reused
    )
    return connection.execute(query.filter_by(job_id=job_id)).first()


def load_pending_transcript(database: Database, job_id: str) -> str | None:
    """Returns the transcript that a job's questions are about, as JSON text."""
    query = select(cast(PendingTranscriptRow.transcript, Text)).filter_by(job_id=job_id)
    with database.transaction() as connection:
        transcript: str | None = connection.scalar(query)
    return transcript


def load_embedding_errors(database: Database, job_id: str) -> dict[str, Notice]:
    """Returns the error of each embedding step that has failed, by its model."""
    query = select(StepRow).filter_by(job_id=job_id, kind="embedding", status="failed")
    with database.transaction() as connection:
        return {
            step.model: Notice.model_validate(error_of(step)) for step in connection.execute(query)
        }


def load_answers(database: Database, job_id: str) -> dict[str, QuestionAnswer]:
    """Returns the answer or the error of each question that has ended, in order."""
    query = select(StepRow).filter_by(job_id=job_id, kind="question").order_by(StepRow.number)
    with database.transaction() as connection:
        steps = connection.execute(query.where(StepRow.status.in_(("succeeded", "failed")))).all()
    return {
        step.input["question"]: QuestionAnswer.model_validate(
            step.output or {"model": step.model, "error": error_of(step)}
        )
        for step in steps
    }
