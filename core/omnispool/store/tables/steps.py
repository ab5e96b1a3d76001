"""The units of a job that workers claim, and the transcript that a job keeps for its questions."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    CheckConstraint,
    ForeignKeyConstraint,
    Identity,
    Index,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from omnispool.store.tables.base import Base, Counter, JobId, Stamp

MAIN_STEP = 0


class StepRow(Base):
    """One unit of a job's work, which one worker at a time holds under a lease.

    A job's *main step* has the number 0, and exists only while it is queued or running. Its kind
    is `whole`, or `join` once the job has *child steps*, which are numbered from 1. A `stretch`
    reads a part of a long recording, a `question` asks a model about the transcript, and an
    `embedding` stores one model's vectors of it.
    The `join` step queues any children that are missing, and makes the result from their outputs.
    While the job waits for its children it has no main step, and so holds nothing.

    A job's success deletes its steps. After any other end the children stay, for a retry.
    """

    __tablename__ = "steps"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    job_id: Mapped[JobId]
    number: Mapped[int]
    kind: Mapped[str]
    # These four are for child steps. The request is always read from the job.
    input: Mapped[dict[str, Any] | None]
    output: Mapped[dict[str, Any] | None]
    # The fraction of the job's progress that this step accounts for.
    share: Mapped[float] = mapped_column(server_default="0")
    progress: Mapped[float] = mapped_column(server_default="0")

    # Workers choose their next step by these columns, using only the index `steps_in_turn`.
    model: Mapped[str]
    priority: Mapped[str]
    owner: Mapped[str]
    needs_download: Mapped[bool] = mapped_column(server_default="false")
    queued_at: Mapped[Stamp]
    not_before: Mapped[Stamp]
    paused: Mapped[bool] = mapped_column(server_default="false")  # the job's ingestion is paused

    status: Mapped[str] = mapped_column(server_default="queued")
    # The job's run that this step belongs to. After a retry, it lags until the step is restarted.
    run: Mapped[int] = mapped_column(server_default="1")
    created_at: Mapped[Stamp]  # when the step was first queued in that run
    attempts: Mapped[Counter]
    # For each window, how many times an engine has died while processing it.
    engine_deaths: Mapped[dict[str, Any] | None]
    # A fencing token, which rises with each claim. A worker's write takes effect only if this is
    # still the number that the worker claimed with.
    lease: Mapped[Counter]
    lease_expires_at: Mapped[datetime | None]
    worker: Mapped[str | None]
    error_code: Mapped[str | None]
    error_message: Mapped[str | None]

    __table_args__ = (
        UniqueConstraint("job_id", "number", name="steps_of_job"),
        CheckConstraint(
            "kind IN ('whole', 'join', 'stretch', 'question', 'embedding')", "known_kind"
        ),
        CheckConstraint(
            "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", "known_status"
        ),
        CheckConstraint("(number = 0) = (kind IN ('whole', 'join'))", "main_is_first"),
        CheckConstraint("number > 0 OR status IN ('queued', 'running')", "main_is_unfinished"),
        CheckConstraint("(status = 'running') = (lease_expires_at IS NOT NULL)", "running_leased"),
        CheckConstraint("(status = 'succeeded') = (output IS NOT NULL)", "success_has_output"),
        CheckConstraint("(status = 'failed') = (error_code IS NOT NULL)", "failure_is_named"),
        Index(
            "steps_in_turn",
            "model", "priority", "owner", "needs_download", "kind", "queued_at", "id", "not_before",
            postgresql_where=text("status = 'queued' AND NOT paused"),
        ),
        Index("steps_running", "model", postgresql_where=text("status = 'running'")),
        Index(
            "steps_unfinished_stretches", "model", "priority", "job_id",
            postgresql_where=text("kind = 'stretch' AND status IN ('queued', 'running')"),
        ),
    )  # fmt: skip


class DraftRow(Base):
    """New text of an answer that is still being generated, for clients that stream its tokens."""

    __tablename__ = "answer_drafts"

    job_id: Mapped[str] = mapped_column(Text(collation="C"), primary_key=True)
    step: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    pieces: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    # If the job fails or is cancelled, it has no result to take usage from, so these are used.
    prompt_tokens: Mapped[int]
    completion_tokens: Mapped[int]

    # However a job ends, its main step is deleted, which cascades to these rows.
    __table_args__ = (
        ForeignKeyConstraint(
            ["job_id", "step"], ["steps.job_id", "steps.number"], ondelete="CASCADE"
        ),
    )


class PendingTranscriptRow(Base):
    """A job's finished transcript, kept while its questions are asked, until it has a result."""

    __tablename__ = "pending_transcripts"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)
    transcript: Mapped[dict[str, Any]]
    etag: Mapped[str | None]  # of the S3 object that was transcribed
    # The job's run that this transcript is valid for. After a retry, it lags until the `etag` has
    # been checked again.
    run: Mapped[int]
    # True if the transcript was copied from an earlier job's result.
    is_reused: Mapped[bool] = mapped_column(server_default="false")
    stored_at: Mapped[Stamp]
