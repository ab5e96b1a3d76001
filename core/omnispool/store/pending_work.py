"""One query that finds which of the scheduler's frequent loops have work."""

from sqlalchemy import text

from omnispool.store.database import Database
from omnispool.store.jobs.turns import IS_DUE

_WORK = text(f"""
    SELECT
        (SELECT true FROM steps WHERE {IS_DUE} ORDER BY model LIMIT 1) AS due_steps,
        EXISTS (SELECT FROM ingestions WHERE finished_at IS NULL OR summary_due) AS ingestions,
        EXISTS (
            SELECT FROM announced_objects JOIN ingestions ON id = ingestion_id
            WHERE status = 'running'
        ) AS announced_objects,
        (SELECT min(due_at) <= now() FROM cleanups) AS cleanups,
        EXISTS (SELECT FROM ingestions WHERE expired)
            OR EXISTS (SELECT FROM owners WHERE is_being_erased) AS erasures,
        EXISTS (SELECT FROM files WHERE content_id IS NULL) AS withdrawn_files,
        EXISTS (SELECT FROM unindexed_jobs) AS unindexed_jobs,
        (SELECT min(due_at) <= now() FROM corrected_jobs) AS corrections,
        (SELECT min(due_at) <= now() FROM webhook_deliveries) AS webhooks
""")


def kinds_of_work(database: Database) -> set[str]:
    """Returns the kinds of work that are waiting, named by the columns of `_WORK`."""
    with database.transaction() as connection:
        return {kind for kind, found in connection.execute(_WORK).one()._asdict().items() if found}
