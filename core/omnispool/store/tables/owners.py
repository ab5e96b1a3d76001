"""The tables of owners and their keys, sessions, uploads, files and usage."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    ForeignKey,
    Identity,
    Index,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import Mapped, mapped_column

from omnispool.store.tables.base import Base, Id, Stamp


class OwnerRow(Base):
    """An account, to which keys, jobs and ingestions belong."""

    __tablename__ = "owners"

    name: Mapped[str] = mapped_column(primary_key=True)
    webhook_secret: Mapped[str]
    # While this is set, the scheduler erases the owner's data and nothing may be added.
    is_being_erased: Mapped[bool] = mapped_column(server_default="false")

    __table_args__ = (
        Index("owners_being_erased", "name", postgresql_where=text("is_being_erased")),
    )


class VoiceRow(Base):
    """A person whom an owner's jobs may identify."""

    __tablename__ = "voices"

    id: Mapped[Id]
    owner: Mapped[str]
    name: Mapped[str]
    voiceprint: Mapped[dict[str, Any]]
    created_at: Mapped[Stamp]

    __table_args__ = (Index("voices_by_name", "owner", "name", unique=True),)


class KeyRow(Base):
    __tablename__ = "api_keys"

    id: Mapped[Id]
    owner: Mapped[str] = mapped_column(ForeignKey("owners.name"))
    digest: Mapped[str] = mapped_column(unique=True)
    admin: Mapped[bool]
    # For both limits, NULL means the deployment's setting and 0 means no limit.
    requests_per_minute: Mapped[int | None]
    max_backlog: Mapped[int | None]
    created_at: Mapped[Stamp]
    revoked_at: Mapped[datetime | None]
    # For `sources` and `max_priority`, NULL means whatever the deployment allows. Only admin keys
    # may have NULL.
    sources: Mapped[list[str] | None] = mapped_column(ARRAY(Text))
    max_priority: Mapped[str | None]
    # NULL means the same as `sources`.
    outputs: Mapped[list[str] | None] = mapped_column(ARRAY(Text))
    scope: Mapped[str | None]
    expires_at: Mapped[datetime | None]
    metrics: Mapped[bool] = mapped_column(server_default="false")

    __table_args__ = (
        Index("keys_by_owner", "owner", "id"),
        CheckConstraint("admin OR num_nulls(sources, max_priority) = 0", "rights_are_listed"),
    )


class SessionRow(Base):
    __tablename__ = "dashboard_sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    key_id: Mapped[str] = mapped_column(Text(collation="C"), ForeignKey("api_keys.id"))
    expires_at: Mapped[datetime]


class IdempotencyRow(Base):
    """Maps an idempotency key to the job or ingestion that it created."""

    __tablename__ = "idempotency_keys"

    owner: Mapped[str] = mapped_column(primary_key=True)
    key_digest: Mapped[str] = mapped_column(primary_key=True)
    request_digest: Mapped[str]
    resource_id: Mapped[str] = mapped_column(index=True)
    created_at: Mapped[Stamp] = mapped_column(index=True)


class DirectUploadRow(Base):
    """An upload whose parts go straight to S3. The row is kept until its signed URLs expire."""

    __tablename__ = "direct_uploads"

    id: Mapped[Id]
    owner: Mapped[str]
    # The id of the API key that started the upload, if that key has a `scope`.
    made_by: Mapped[str | None]
    key: Mapped[str]
    multipart_id: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    part_size: Mapped[int] = mapped_column(BigInteger)
    completed: Mapped[bool] = mapped_column(server_default="false")
    expires_at: Mapped[datetime] = mapped_column(index=True)

    __table_args__ = (Index("uploads_unfinished", "owner", postgresql_where=text("NOT completed")),)


class FileRow(Base):
    """A batch's input or output file, whose content is in S3."""

    __tablename__ = "files"

    id: Mapped[Id]
    owner: Mapped[str]
    filename: Mapped[str]
    purpose: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    # Names the S3 object with the file's content. It is NULL while a batch's output file is being
    # rewritten to leave out an erased job.
    content_id: Mapped[str | None] = mapped_column(index=True)
    ingestion_id: Mapped[str | None] = mapped_column(index=True)  # the batch that wrote the file
    created_at: Mapped[Stamp]
    expires_at: Mapped[datetime] = mapped_column(index=True)  # deleting the file sets this to now

    __table_args__ = (Index("files_by_owner", "owner", "id"),)


class CleanupRow(Base):
    """A prefix of the service's bucket that may hold objects which are not needed any more.

    The row is added in the transaction that deletes what referred to the objects, so a crash cannot
    leave them behind.
    """

    __tablename__ = "cleanups"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    prefix: Mapped[str]
    due_at: Mapped[Stamp] = mapped_column(index=True)


class _UsageAmounts:
    jobs: Mapped[int] = mapped_column(BigInteger)
    media_seconds: Mapped[Decimal]
    prompt_tokens: Mapped[int] = mapped_column(BigInteger)
    completion_tokens: Mapped[int] = mapped_column(BigInteger)


class UsageEntryRow(_UsageAmounts, Base):
    """What one job used of one model, until the scheduler adds it to `usage_days`.

    Jobs insert entries instead of updating a total, so their commits never wait for each other.
    """

    __tablename__ = "usage_entries"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    day: Mapped[date]
    owner: Mapped[str]
    model: Mapped[str]


class UsageDayRow(_UsageAmounts, Base):
    """An owner's total use of a model in one day. These rows are never deleted."""

    __tablename__ = "usage_days"

    day: Mapped[date] = mapped_column(primary_key=True)
    owner: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
