"""Jobs, what belongs to them, and the workers that run them."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    CheckConstraint,
    Identity,
    Index,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB, TSVECTOR
from sqlalchemy.orm import Mapped, mapped_column

from omnispool.store.tables.base import Base, Counter, Id, JobId, Stamp


class JobRow(Base):
    """What a user sees of a job: its request, state and result. Workers run its `steps`."""

    __tablename__ = "jobs"

    id: Mapped[Id]
    owner: Mapped[str]
    # The API key whose limit on unfinished jobs this job counts towards. A retry may change it.
    key_id: Mapped[str | None]
    made_by: Mapped[str | None]  # the id of the key that submitted it, if the key has a `scope`
    # The id of a job whose erasure erases this one too: the job whose transcript this one reused,
    # or the later job for the same line of a batch.
    erased_with: Mapped[str | None] = mapped_column(Text(collation="C"))
    ingestion_id: Mapped[str | None] = mapped_column(Text(collation="C"))
    model: Mapped[str]
    priority: Mapped[str]
    spec: Mapped[dict[str, Any]]
    # These six are derived from the spec, so that queries need not parse it.
    labels: Mapped[dict[str, Any]] = mapped_column(JSONB)
    uri_digests: Mapped[list[str]] = mapped_column(JSONB)
    input_names: Mapped[str]
    has_urls: Mapped[bool] = mapped_column(server_default="false")
    has_webhook: Mapped[bool]
    holds_uploads: Mapped[bool]
    # A chat with `store: false`, which is erased once it has been delivered.
    is_ephemeral: Mapped[bool] = mapped_column(server_default="false")
    # The W3C trace headers of the span that made the job. Each attempt's span is its child.
    trace: Mapped[dict[str, Any] | None]

    status: Mapped[str] = mapped_column(server_default="queued")
    progress: Mapped[float] = mapped_column(server_default="0")
    run: Mapped[int] = mapped_column(server_default="1")
    # These two are copied from the job's main step, and outlive it. Lease numbers are part of the
    # job's S3 keys and must not repeat, so each new main step continues from `last_lease`.
    attempts: Mapped[Counter]
    last_lease: Mapped[Counter]

    created_at: Mapped[Stamp]
    # When the job was submitted, or last retried.
    queued_at: Mapped[Stamp]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    error_code: Mapped[str | None]
    error_message: Mapped[str | None]
    result: Mapped[dict[str, Any] | None]
    media_seconds: Mapped[float | None]
    result_version: Mapped[int] = mapped_column(server_default="1")
    # When a user last corrected this transcript, or the transcript that it was copied from.
    corrected_at: Mapped[datetime | None]
    # These two keep usage that is recorded early from being recorded again when the job succeeds.
    # `counted_seconds` is the seconds of media counted so far. `is_counted` is True once the job
    # itself and the speech model's tokens have been counted too.
    counted_seconds: Mapped[Decimal] = mapped_column(server_default="0")
    is_counted: Mapped[bool] = mapped_column(server_default="false")
    # A worker's estimate of the media's length, for jobs of several windows that are still running.
    expected_seconds: Mapped[float | None]
    # How often streams of the job had to begin again, because text was withdrawn.
    stream_reset_count: Mapped[Counter]

    __table_args__ = (
        CheckConstraint(
            "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", "known_status"
        ),
        CheckConstraint("priority IN ('high', 'normal', 'low')", "known_priority"),
        CheckConstraint("(status = 'succeeded') = (result IS NOT NULL)", "success_has_result"),
        CheckConstraint("(status = 'failed') = (error_code IS NOT NULL)", "failure_is_named"),
        CheckConstraint(
            "(status IN ('queued', 'running')) = (finished_at IS NULL)", "end_has_time"
        ),
        CheckConstraint("progress BETWEEN 0 AND 1 AND attempts >= 0", "sane_counts"),
        Index("jobs_by_owner", "owner", "id"),
        Index("jobs_by_maker", "made_by", "id", postgresql_where=text("made_by IS NOT NULL")),
        Index("jobs_erased_with", "erased_with", postgresql_where=text("erased_with IS NOT NULL")),
        Index("jobs_ephemeral", "finished_at", postgresql_where=text("is_ephemeral")),
        Index("jobs_by_status", "status", "id"),
        Index(
            "jobs_by_ingestion", "ingestion_id", "id",
            postgresql_where=text("ingestion_id IS NOT NULL"),
        ),
        Index(
            "jobs_of_ingestion_unfinished", "ingestion_id", "status",
            postgresql_where=text("finished_at IS NULL AND ingestion_id IS NOT NULL"),
        ),
        Index("jobs_by_model", "model", "id"),
        Index("jobs_by_cause", "error_code", "id", postgresql_where=text("error_code IS NOT NULL")),
        Index(
            "jobs_by_name", "input_names",
            postgresql_using="gin", postgresql_ops={"input_names": "gin_trgm_ops"},
        ),
        Index("jobs_by_label", "labels", postgresql_using="gin"),
        Index("jobs_by_uri", "uri_digests", postgresql_using="gin"),
        Index("jobs_finished", "finished_at", postgresql_where=text("finished_at IS NOT NULL")),
        Index(
            "jobs_holding_uploads", "finished_at",
            postgresql_where=text("finished_at IS NOT NULL AND holds_uploads"),
        ),
    )  # fmt: skip


class EarlierResultRow(Base):
    """A version of a job's result that a correction has replaced."""

    __tablename__ = "earlier_results"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    result: Mapped[dict[str, Any]]


class CorrectedJobRow(Base):
    """A corrected job, until the scheduler has written its files and outputs again."""

    __tablename__ = "corrected_jobs"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)
    due_at: Mapped[Stamp]


class BacklogRow(Base):
    """Counts a key's unfinished jobs, as the sum of its rows. Triggers on `jobs` keep it exact.

    Each connection adds to one of 16 rows, so that commits seldom wait for each other.
    """

    __tablename__ = "key_backlogs"

    key_id: Mapped[str] = mapped_column(primary_key=True)
    shard: Mapped[int] = mapped_column(primary_key=True)
    jobs: Mapped[int] = mapped_column(BigInteger)


class EventRow(Base):
    __tablename__ = "job_events"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    job_id: Mapped[JobId] = mapped_column(index=True)
    type: Mapped[str]
    step: Mapped[int | None]
    at: Mapped[Stamp]
    run: Mapped[int]
    attempt: Mapped[int]
    worker: Mapped[str | None]
    error_code: Mapped[str | None]
    error_message: Mapped[str | None]


class CheckpointRow(Base):
    """The outcome of one window, kept until its step succeeds, for another attempt to resume."""

    __tablename__ = "job_checkpoints"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)
    step: Mapped[int] = mapped_column(primary_key=True)
    window: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[dict[str, Any]]


class SegmentBatchRow(Base):
    """Segments for clients that stream a job. The job's result replaces them."""

    __tablename__ = "job_segments"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)
    step: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    segments: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    is_last: Mapped[bool]


class TranscriptPartRow(Base):
    """Consecutive segments of a transcript, with their terms for the search index."""

    __tablename__ = "transcript_parts"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    owner: Mapped[str]
    terms: Mapped[str] = mapped_column(TSVECTOR)
    # Each segment is [start, end, text, language]. The language is missing while the job is in
    # `unindexed_jobs`. If the job has video shots, two more values follow: "speech" or "screen",
    # and the shot's number. Segments after the first `own_segments` repeat the next part's start,
    # so that a phrase across the boundary is found.
    segments: Mapped[list[list[Any]]] = mapped_column(JSON)
    own_segments: Mapped[int]

    __table_args__ = (
        Index("parts_by_owner", "owner", "job_id"),
        Index("parts_by_term", "terms", postgresql_using="gin"),
    )


class UnindexedJobRow(Base):
    """A job that an earlier release finished, until the scheduler has indexed it anew."""

    __tablename__ = "unindexed_jobs"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)


class DeliveryRow(Base):
    """A webhook in the outbox, from the end of its job until it is delivered or given up."""

    __tablename__ = "webhook_deliveries"

    id: Mapped[Id]
    # NULL if the webhook is about an ingestion, not a job.
    job_id: Mapped[JobId | None] = mapped_column(index=True)
    run: Mapped[int]
    owner: Mapped[str]
    url: Mapped[str]
    body: Mapped[str]
    attempts: Mapped[Counter]
    due_at: Mapped[Stamp] = mapped_column(index=True)

    __table_args__ = (Index("deliveries_by_owner", "owner", "due_at"),)


class WorkerRow(Base):
    """What a worker last reported of itself."""

    __tablename__ = "workers"

    id: Mapped[Id]
    model: Mapped[str]
    state: Mapped[str]
    details: Mapped[dict[str, Any]]
    started_at: Mapped[Stamp]
    seen_at: Mapped[Stamp]


class SchedulerReportRow(Base):
    """The single row that says when any scheduler last reported."""

    __tablename__ = "scheduler_reports"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    seen_at: Mapped[datetime]


class MinuteRow(Base):
    """Sums up the runs that ended in one minute, so that charts read few rows."""

    __tablename__ = "job_minutes"

    minute: Mapped[datetime] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
    succeeded: Mapped[int]
    failed: Mapped[int]
    media_seconds: Mapped[float]
    # Percentiles of the time from being queued to succeeding.
    median_seconds: Mapped[float | None]
    p95_seconds: Mapped[float | None]
