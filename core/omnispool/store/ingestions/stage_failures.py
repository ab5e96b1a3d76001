"""Showing on an ingestion why the scheduler cannot get on with it."""

from omnispool.errors import Code, OmnispoolError
from omnispool.store.database import Database
from omnispool.store.ingestions import controls
from omnispool.store.ingestions.records import change, failures_without, find
from omnispool.store.jobs.state_changes import error_columns

# A store that is away is waited for without end. A fault of ours is not.
MOST_FAULTS_IN_A_ROW = 5


def record(database: Database, ingestion_id: str, stage: str, cause: OmnispoolError) -> int:
    """Notes a stage's failure, and returns how often in a row it has failed with this code."""
    columns = error_columns(cause)
    with database.transaction() as connection:
        row = find(connection, ingestion_id, lock=True)
        last = row.setbacks.get(stage, {})
        count: int = last["count"] + 1 if last.get("code") == cause.code else 1
        setback = {"code": cause.code, "message": columns["error_message"], "count": count}
        change(connection, row, setbacks=row.setbacks | {stage: setback})
        is_lasting = cause.code == Code.INTERNAL_ERROR and count >= MOST_FAULTS_IN_A_ROW
        if is_lasting and row.status != "paused":
            # A listing's error stays, since that is what has a retry go on with the listing.
            change(connection, row, summary_due=False, **{} if row.error_code else columns)
            if row.finished_at is None:
                controls.end(connection, row, "failed", summary_due=False)
    return count


def clear(database: Database, ingestion_id: str, stage: str) -> None:
    """Notes that the stage works again."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, lock=True)
        change(connection, row, setbacks=failures_without(row, stage))
