"""Owners, their keys, and what they have uploaded and used."""

from datetime import date, datetime
from decimal import Decimal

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
    """Holds an owner, to whom keys, jobs and ingestions belong."""

    __tablename__ = "owners"

    name: Mapped[str] = mapped_column(primary_key=True)
    webhook_secret: Mapped[str]
    # All that it has is being erased, and it may add nothing until that is done.
    is_being_erased: Mapped[bool] = mapped_column(server_default="false")

    __table_args__ = (
        Index("owners_being_erased", "name", postgresql_where=text("is_being_erased")),
    )


class KeyRow(Base):
    """Holds an API key, by the digest of its secret."""

    __tablename__ = "api_keys"

    id: Mapped[Id]
    owner: Mapped[str] = mapped_column(ForeignKey("owners.name"))
    digest: Mapped[str] = mapped_column(unique=True)
    admin: Mapped[bool]
    # NULL: the deployment's setting. 0: no limit.
    requests_per_minute: Mapped[int | None]
    max_backlog: Mapped[int | None]
    created_at: Mapped[Stamp]
    revoked_at: Mapped[datetime | None]
    # NULL means all that the deployment allows, and only an admin's key has that.
    sources: Mapped[list[str] | None] = mapped_column(ARRAY(Text))
    max_priority: Mapped[str | None]
    outputs: Mapped[list[str] | None] = mapped_column(ARRAY(Text))  # NULL: its sources
    scope: Mapped[str | None]
    expires_at: Mapped[datetime | None]
    metrics: Mapped[bool] = mapped_column(server_default="false")

    __table_args__ = (
        Index("keys_by_owner", "owner", "id"),
        CheckConstraint("admin OR num_nulls(sources, max_priority) = 0", "rights_are_listed"),
    )


class SessionRow(Base):
    """Holds a sign-in to the dashboard."""

    __tablename__ = "dashboard_sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    key_id: Mapped[str] = mapped_column(Text(collation="C"), ForeignKey("api_keys.id"))
    expires_at: Mapped[datetime]


class IdempotencyRow(Base):
    """Holds the job or ingestion that an idempotency key has made."""

    __tablename__ = "idempotency_keys"

    owner: Mapped[str] = mapped_column(primary_key=True)
    key_digest: Mapped[str] = mapped_column(primary_key=True)
    request_digest: Mapped[str]
    resource_id: Mapped[str] = mapped_column(index=True)
    created_at: Mapped[Stamp] = mapped_column(index=True)


class DirectUploadRow(Base):
    """Holds an upload whose parts go straight to S3, until its signed URLs expire."""

    __tablename__ = "direct_uploads"

    id: Mapped[Id]
    owner: Mapped[str]
    made_by: Mapped[str | None]  # the id of its key, if that has a `scope`
    key: Mapped[str]
    multipart_id: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    part_size: Mapped[int] = mapped_column(BigInteger)
    completed: Mapped[bool] = mapped_column(server_default="false")
    expires_at: Mapped[datetime] = mapped_column(index=True)

    __table_args__ = (Index("uploads_unfinished", "owner", postgresql_where=text("NOT completed")),)


class FileRow(Base):
    """Describes a batch's input or one of its outputs. Its content is in S3."""

    __tablename__ = "files"

    id: Mapped[Id]
    owner: Mapped[str]
    filename: Mapped[str]
    purpose: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    # Names its object in S3. NULL while an output is being written again without an erased job.
    content_id: Mapped[str | None] = mapped_column(index=True)
    ingestion_id: Mapped[str | None] = mapped_column(index=True)  # of the batch that wrote it
    created_at: Mapped[Stamp]
    expires_at: Mapped[datetime] = mapped_column(index=True)  # deleting it brings this forward

    __table_args__ = (Index("files_by_owner", "owner", "id"),)


class CleanupRow(Base):
    """Names a prefix of the service's bucket that may hold objects which nothing needs any more.

    It is added in the transaction that makes them needless, so a crash cannot leave them behind.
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
    """Holds what one job used of one model, until the scheduler adds it to its day.

    Jobs only add rows, so their commits never wait for each other.
    """

    __tablename__ = "usage_entries"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    day: Mapped[date]
    owner: Mapped[str]
    model: Mapped[str]


class UsageDayRow(_UsageAmounts, Base):
    """Sums up what an owner used of a model in a day. It is never removed."""

    __tablename__ = "usage_days"

    day: Mapped[date] = mapped_column(primary_key=True)
    owner: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
