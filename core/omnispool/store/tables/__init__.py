"""The database's tables. A change here needs a migration; a test compares the two."""

# Every name that is imported here is re-exported.
# ruff: noqa: F401
# mypy: implicit-reexport

from omnispool.store.tables.base import Base
from omnispool.store.tables.ingestions import (
    AnnouncedObjectRow,
    IngestionRow,
    ItemRow,
    LedgerRow,
    OutputRow,
    PackRow,
)
from omnispool.store.tables.jobs import (
    BacklogRow,
    CheckpointRow,
    CorrectedJobRow,
    DeliveryRow,
    EarlierResultRow,
    EventRow,
    JobRow,
    MinuteRow,
    SchedulerReportRow,
    SegmentBatchRow,
    TranscriptPartRow,
    UnindexedJobRow,
    WorkerRow,
)
from omnispool.store.tables.owners import (
    CleanupRow,
    DirectUploadRow,
    FileRow,
    IdempotencyRow,
    KeyRow,
    OwnerRow,
    SessionRow,
    UsageDayRow,
    UsageEntryRow,
    VoiceRow,
)
from omnispool.store.tables.steps import MAIN_STEP, DraftRow, PendingTranscriptRow, StepRow
