"""Ingestions, their items and their outputs."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    ForeignKey,
    Identity,
    Index,
    PrimaryKeyConstraint,
    Text,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from omnispool.ingestions.spec import IngestionKind, ItemState
from omnispool.store.tables.base import Base, Counter, Id, JobId, Stamp


class IngestionRow(Base):
    """Holds an ingestion."""

    __tablename__ = "ingestions"

    id: Mapped[Id]
    owner: Mapped[str] = mapped_column(index=True)
    kind: Mapped[IngestionKind] = mapped_column(Text)
    name: Mapped[str | None]
    request: Mapped[dict[str, Any]]
    status: Mapped[str] = mapped_column(server_default="running", index=True)
    run: Mapped[int] = mapped_column(server_default="1")
    # Where listing has got to, and what it has passed over. Only its lister writes this.
    listing: Mapped[dict[str, Any]]
    listing_lease: Mapped[Counter]
    # When a lister may next take it up; NULL once there is nothing more to list.
    listing_due_at: Mapped[datetime | None]
    # How many items are in each state, kept with every change so that reading costs nothing.
    tally: Mapped[dict[str, Any]]
    summary_due: Mapped[bool]
    # The usual name of the summary under this output prefix is taken by someone else's file.
    shares_output: Mapped[bool] = mapped_column(server_default="false")
    # Erased, or past its retention. Nobody sees it, while it is removed a part at a time.
    expired: Mapped[bool] = mapped_column(server_default="false")
    erases_jobs: Mapped[bool] = mapped_column(server_default="false")  # they are removed with it
    # The key that it runs under, and that key's rights if they are fewer than the deployment's.
    key_id: Mapped[str | None] = mapped_column(Text(collation="C"))
    rights: Mapped[dict[str, Any] | None]
    paused_because: Mapped[dict[str, Any] | None]  # a `Notice`, if no user paused it
    batch: Mapped[dict[str, Any] | None]  # a `BatchState`, if it is one of OpenAI's batches
    trace: Mapped[dict[str, Any] | None]
    # S3 has told it of an object, so its listing is only a safety net.
    has_events: Mapped[bool] = mapped_column(server_default="false")
    # For each of the scheduler's steps that is failing: why, and how often in a row.
    setbacks: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    error_code: Mapped[str | None]
    error_message: Mapped[str | None]
    created_at: Mapped[Stamp]
    finished_at: Mapped[datetime | None]

    __table_args__ = (
        Index("ingestions_expired", "id", postgresql_where=text("expired")),
        CheckConstraint("kind IN ('prefix', 'manifest', 'batch')", "known_kind"),
        CheckConstraint("(kind = 'batch') = (batch IS NOT NULL)", "batch_has_state"),
        CheckConstraint(
            "status IN ('running', 'paused', 'completed', 'failed', 'cancelled')", "known_status"
        ),
        CheckConstraint(
            "(status IN ('running', 'paused')) = (finished_at IS NULL)", "end_has_time"
        ),
    )


class ItemRow(Base):
    """Holds one object of an ingestion. It gets a job only when its turn is near.

    Erasing its job blanks it. Its `identity` stays, so that a watch does not take it up again.
    """

    __tablename__ = "ingestion_items"

    id: Mapped[int] = mapped_column(BigInteger, Identity())
    ingestion_id: Mapped[str] = mapped_column(
        Text(collation="C"), ForeignKey("ingestions.id", ondelete="CASCADE")
    )
    identity: Mapped[UUID]  # a digest, because keys can be too long for an index
    state: Mapped[ItemState] = mapped_column(Text)
    uri: Mapped[str]
    name: Mapped[str]
    line: Mapped[int | None]
    version: Mapped[str | None]
    fields: Mapped[str | None]  # a manifest row's own, as JSON
    # Those that its job needs, with commas between. NULL means those of the ingestion's `job`.
    models: Mapped[str | None]
    # No foreign key: the job may be erased while the item's record stays.
    job_id: Mapped[str | None] = mapped_column(Text(collation="C"))
    error_code: Mapped[str | None]
    error_message: Mapped[str | None]

    __table_args__ = (
        PrimaryKeyConstraint("ingestion_id", "id"),
        Index("items_once", "ingestion_id", "identity", unique=True),
        Index("items_by_state", "ingestion_id", "state", "id"),
        Index(
            "items_by_models",
            "ingestion_id",
            "models",
            "id",
            postgresql_where=text("state = 'pending' AND models IS NOT NULL"),
        ),
        Index("items_by_job", "job_id", postgresql_where=text("job_id IS NOT NULL")),
        CheckConstraint(
            "state IN ('pending', 'planned', 'active', 'succeeded', 'failed', 'cancelled', "
            "'reused', 'invalid')",
            "known_state",
        ),
    )


class AnnouncedObjectRow(Base):
    """Names an object that an event has told a watch of, until the scheduler has looked at it."""

    __tablename__ = "announced_objects"

    ingestion_id: Mapped[str] = mapped_column(
        Text(collation="C"), ForeignKey("ingestions.id", ondelete="CASCADE"), primary_key=True
    )
    digest: Mapped[UUID] = mapped_column(primary_key=True)
    key: Mapped[str]
    # Rises with each event, so one that comes during a look is not taken as dealt with.
    repeats: Mapped[Counter]


class LedgerRow(Base):
    """Holds what was last done for each destination, so that it is not done again."""

    __tablename__ = "ingestion_ledger"

    target: Mapped[UUID] = mapped_column(primary_key=True)
    fingerprint: Mapped[UUID]
    job_id: Mapped[JobId] = mapped_column(index=True)


class OutputRow(Base):
    """Says whose an output object is, and which job's result belongs in it. It outlives the job."""

    __tablename__ = "ingestion_outputs"

    digest: Mapped[UUID] = mapped_column(primary_key=True)  # of the object's address
    owner: Mapped[str]
    job_id: Mapped[str | None] = mapped_column(Text(collation="C"))  # NULL for a summary
    # That job's result is of the source as it was at this time or later.
    source_as_of: Mapped[datetime | None]
    claimed_at: Mapped[Stamp]
