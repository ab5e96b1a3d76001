"""How busy a model's workers are, which decides whether splitting a recording is worth it."""

from dataclasses import dataclass

from sqlalchemy import text

from omnispool.store.database import Database
from omnispool.store.jobs.turns import IS_DUE
from omnispool.store.workers import SILENT_AFTER_SECONDS

_MOST_COUNTED = 1000
_DEMAND = text(f"""
    SELECT
        (
            SELECT count(*) FROM workers WHERE model = :model AND state = 'ready'
                AND seen_at > statement_timestamp() - interval '{SILENT_AFTER_SECONDS} s'
        ),
        (
            SELECT count(*) FROM (
                SELECT FROM steps
                WHERE {IS_DUE} AND model = :model AND priority = ANY(:priorities) AND kind = 'whole'
                LIMIT {_MOST_COUNTED}
            ) AS queued
        ) + (
            SELECT count(DISTINCT job_id) FROM steps
            WHERE kind = 'stretch' AND status IN ('queued', 'running')
                AND model = :model AND priority = ANY(:priorities)
        )
""")


@dataclass(frozen=True)
class Demand:
    # The number of the model's workers that are ready.
    workers: int
    # The number of jobs that are queued, or were split and still have parts to transcribe.
    jobs: int


def find_demand(database: Database, model: str, priorities: list[str]) -> Demand:
    """Returns the demand for a model from jobs of these priorities."""
    with database.transaction() as connection:
        row = connection.execute(_DEMAND, {"model": model, "priorities": priorities}).one()
    return Demand(*row)
