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
    """Holds a request to run a job for each item of a prefix, manifest, data set or batch."""

    __tablename__ = "ingestions"

    id: Mapped[Id]
    owner: Mapped[str] = mapped_column(index=True)
    kind: Mapped[IngestionKind] = mapped_column(Text)
    name: Mapped[str | None]
    request: Mapped[dict[str, Any]]
    # False if the model in `request` is the default. NULL for a batch, and where it is not known.
    model_was_named: Mapped[bool | None]
    status: Mapped[str] = mapped_column(server_default="running", index=True)
    run: Mapped[int] = mapped_column(server_default="1")
    # A `Cursor`: where the listing has got to. Only the holder of the listing's lease writes it.
    listing: Mapped[dict[str, Any]]
    listing_lease: Mapped[Counter]
    # When a lister may next lease the listing. NULL once there is nothing more to list.
    listing_due_at: Mapped[datetime | None]
    # The number of items in each state, updated with every change so that no read has to count.
    tally: Mapped[dict[str, Any]]
    summary_due: Mapped[bool]
    # The `scores` and `files` of the API's `Ingestion`, which are computed with its summary.
    conclusions: Mapped[dict[str, Any] | None]
    # A lease: until this time, one scheduler alone may copy media out of the ingestion's Parquet
    # files into packs (see `PackRow`).
    packing_until: Mapped[datetime | None]
    # True if the summary file's usual name was taken, by another owner or by a user's own file. The
    # name then gets a suffix that identifies the owner.
    shares_output: Mapped[bool] = mapped_column(server_default="false")
    # The ingestion is erased or past its retention. It is hidden while its rows are removed.
    expired: Mapped[bool] = mapped_column(server_default="false")
    # True if removing the expired ingestion must also erase its jobs.
    erases_jobs: Mapped[bool] = mapped_column(server_default="false")
    # The API key that the ingestion runs under, and the limits on that key's rights, if any.
    key_id: Mapped[str | None] = mapped_column(Text(collation="C"))
    rights: Mapped[dict[str, Any] | None]
    # A `Notice` that says why the service paused the ingestion. NULL if a user paused it.
    paused_because: Mapped[dict[str, Any] | None]
    batch: Mapped[dict[str, Any] | None]  # a `BatchState`, if it is one of OpenAI's batches
    trace: Mapped[dict[str, Any] | None]
    # True once a watching ingestion has received an S3 event. It then lists its prefix less often.
    has_events: Mapped[bool] = mapped_column(server_default="false")
    # For each of the scheduler's stages that is failing: the error, and how often in a row.
    setbacks: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    error_code: Mapped[str | None]
    error_message: Mapped[str | None]
    created_at: Mapped[Stamp]
    finished_at: Mapped[datetime | None]

    __table_args__ = (
        Index("ingestions_expired", "id", postgresql_where=text("expired")),
        CheckConstraint("kind IN ('prefix', 'manifest', 'dataset', 'batch')", "known_kind"),
        CheckConstraint("(kind = 'batch') = (batch IS NOT NULL)", "batch_has_state"),
        CheckConstraint(
            "status IN ('running', 'paused', 'completed', 'failed', 'cancelled')", "known_status"
        ),
        CheckConstraint(
            "(status IN ('running', 'paused')) = (finished_at IS NULL)", "end_has_time"
        ),
    )


class ItemRow(Base):
    """Holds one object or batch line of an ingestion, which gets a job shortly before it runs.

    Erasing the job blanks the item. Its `identity` stays, so that a watch does not ingest the
    object again.
    """

    __tablename__ = "ingestion_items"

    id: Mapped[int] = mapped_column(BigInteger, Identity())
    ingestion_id: Mapped[str] = mapped_column(
        Text(collation="C"), ForeignKey("ingestions.id", ondelete="CASCADE")
    )
    # Keeps the ingestion from adding the same item twice. It is a digest, because S3 keys can be
    # too long for an index.
    identity: Mapped[UUID]
    state: Mapped[ItemState] = mapped_column(Text)
    uri: Mapped[str]
    name: Mapped[str]
    line: Mapped[int | None]
    version: Mapped[str | None]
    fields: Mapped[str | None]  # JSON: a manifest row's options, or a batch line's `LinePlace`
    # The models that the item's job needs, separated by commas. NULL means the ingestion's own.
    models: Mapped[str | None]
    # The next five columns are explained on the `Item` dataclass.
    shard: Mapped[str | None]
    columns: Mapped[str | None]
    member: Mapped[str | None]
    repeats: Mapped[UUID | None]
    weight: Mapped[float | None]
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
            "'reused', 'invalid', 'repeated')",
            "known_state",
        ),
    )


class PackRow(Base):
    """Describes an S3 object with the media of some Parquet rows, whose jobs read it by range."""

    __tablename__ = "ingestion_packs"

    key: Mapped[Id]
    ingestion_id: Mapped[str] = mapped_column(
        Text(collation="C"), ForeignKey("ingestions.id"), index=True
    )
    etag: Mapped[str]
    # By item id: the offset and length of its media, or null if its row has no bytes.
    places: Mapped[dict[str, Any]]


class AnnouncedObjectRow(Base):
    """Names an object from an S3 event notification, until the scheduler has looked it up."""

    __tablename__ = "announced_objects"

    ingestion_id: Mapped[str] = mapped_column(
        Text(collation="C"), ForeignKey("ingestions.id", ondelete="CASCADE"), primary_key=True
    )
    digest: Mapped[UUID] = mapped_column(primary_key=True)
    key: Mapped[str]
    # Rises with each further event for the object. The scheduler deletes the row only if this is
    # unchanged since its lookup began, so that no event is lost.
    repeats: Mapped[Counter]


class LedgerRow(Base):
    """Records the work last done for each destination, so that later ingestions can skip it."""

    __tablename__ = "ingestion_ledger"

    target: Mapped[UUID] = mapped_column(primary_key=True)
    fingerprint: Mapped[UUID]
    job_id: Mapped[JobId] = mapped_column(index=True)


class OutputRow(Base):
    """Records an output object's owner, and which job's result belongs in it.

    The row outlives the job, so that another owner still cannot overwrite the object.
    """

    __tablename__ = "ingestion_outputs"

    digest: Mapped[UUID] = mapped_column(primary_key=True)  # of the object's address
    owner: Mapped[str]
    job_id: Mapped[str | None] = mapped_column(Text(collation="C"))  # NULL for a summary
    # The earliest time at which the job can have read its source. If several jobs have this output,
    # the one with the latest time writes it.
    source_as_of: Mapped[datetime | None]
    claimed_at: Mapped[Stamp]
