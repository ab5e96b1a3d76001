"""Recording on an ingestion which of the scheduler's stages are failing for it, and why.

A stage is one kind of work on an ingestion, such as listing, feeding or collecting. Users see a
failure as the ingestion's `setback`.
"""

from omnispool.errors import Code, OmnispoolError
from omnispool.store.database import Database
from omnispool.store.ingestions import controls
from omnispool.store.ingestions.records import change, failures_without, find
from omnispool.store.jobs.state_changes import error_columns

# This many internal errors in a row fail the ingestion. Other errors, such as an unavailable S3
# store, are retried without limit.
MOST_FAULTS_IN_A_ROW = 5


def record(database: Database, ingestion_id: str, stage: str, cause: OmnispoolError) -> int:
    """Records a stage's failure, and returns how many times in a row it has had this error code."""
    columns = error_columns(cause)
    with database.transaction() as connection:
        row = find(connection, ingestion_id, lock=True)
        last = row.setbacks.get(stage, {})
        count: int = last["count"] + 1 if last.get("code") == cause.code else 1
        setback = {"code": cause.code, "message": columns["error_message"], "count": count}
        change(connection, row, setbacks=row.setbacks | {stage: setback})
        is_lasting = cause.code == Code.INTERNAL_ERROR and count >= MOST_FAULTS_IN_A_ROW
        if is_lasting and row.status != "paused":
            # If the listing has already recorded an error, keep it: a retry of the ingestion
            # restarts the listing only if it finds that error.
            change(connection, row, summary_due=False, **{} if row.error_code else columns)
            if row.finished_at is None:
                controls.end(connection, row, "failed", summary_due=False)
    return count


def clear(database: Database, ingestion_id: str, stage: str) -> None:
    with database.transaction() as connection:
        row = find(connection, ingestion_id, lock=True)
        change(connection, row, setbacks=failures_without(row, stage))
