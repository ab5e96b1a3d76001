"""The schedulers' heartbeat, by which the dashboard knows that one is running."""

from sqlalchemy import select, text

from omnispool.store.database import Database, seconds_since
from omnispool.store.tables import SchedulerReportRow

REPORT_SECONDS = 2
_SILENT_AFTER_SECONDS = 8

_REPORT = text("""
    INSERT INTO scheduler_reports (id, seen_at) VALUES (1, statement_timestamp())
    ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at
""")


def report_scheduler(database: Database) -> None:
    with database.transaction() as connection:
        connection.execute(_REPORT)


def has_scheduler(database: Database) -> bool:
    with database.transaction() as connection:
        silence = connection.scalar(select(seconds_since(SchedulerReportRow.seen_at)))
    return silence is not None and silence < _SILENT_AFTER_SECONDS
