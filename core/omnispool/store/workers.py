"""The status reports that workers write regularly, and the queries on them."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import case, or_, select, text

from omnispool.settings import DAY_SECONDS, Settings
from omnispool.store.database import Database, now
from omnispool.store.tables import WorkerRow

WorkerState = Literal["loading", "ready", "restarting", "draining", "gone", "failed"]

SILENT_AFTER_SECONDS = 10
_IS_ALIVE = WorkerRow.seen_at > now(-SILENT_AFTER_SECONDS)

# This is plain SQL because SQLAlchemy would compile an upsert again for every report.
_REPORT = text("""
    INSERT INTO workers (id, model, state, details, seen_at)
    VALUES (:id, :model, :state, CAST(:details AS jsonb), statement_timestamp())
    ON CONFLICT (id) DO UPDATE
    SET state = excluded.state, details = excluded.details, seen_at = excluded.seen_at
""")


class WorkerDetails(BaseModel):
    """A worker's statistics. A worker that is still loading reports only some of them."""

    host: str = ""
    pid: int = 0
    device: str = ""
    slots: int = 0
    jobs: int = 0
    restarts: int = 0
    error: str | None = None
    gpu_memory_used: int = 0
    gpu_memory_total: int = 0
    iterations: int = 0
    kv_cache_usage: float = 0
    largest_batch: int = 0
    preemptions: int = 0
    batch_size: int = 0
    busy_seconds: float = 0
    full_seconds: float = 0
    # How long the worker has been ready without a break.
    ready_seconds: float | None = None
    # How long the worker's last spell of not being ready lasted. None if it has had no such break.
    break_seconds: float | None = None
    # How long the worker's engine has held requests without making progress.
    standstill_seconds: float = 0
    # For each kind of personal detail, the languages in which the worker can redact it.
    redacts_in: dict[str, list[str]] = {}


@dataclass(frozen=True)
class WorkerReport:
    id: str
    model: str
    state: WorkerState
    details: WorkerDetails
    seen_at: datetime | None = None

    @property
    def is_alive(self) -> bool:
        return self.state not in ("gone", "failed")


def _from_columns(columns: dict[str, Any]) -> WorkerReport:
    columns["details"] = WorkerDetails.model_validate(columns["details"])
    return WorkerReport(**columns)


def report_worker(database: Database, report: WorkerReport) -> None:
    """Stores a worker's report, which also serves as its heartbeat."""
    with database.transaction() as connection:
        connection.execute(
            _REPORT,
            {"id": report.id, "model": report.model, "state": report.state}
            | {"details": report.details.model_dump_json()},
        )


def recent_workers(database: Database) -> list[WorkerReport]:
    """Returns the workers that are alive, oldest first."""
    with database.transaction() as connection:
        rows = connection.execute(
            select(WorkerRow.id, WorkerRow.model, WorkerRow.state, WorkerRow.details)
            .where(_IS_ALIVE)
            .order_by(WorkerRow.id)
        )
        return [_from_columns(row._asdict()) for row in rows]


def known_workers(database: Database) -> list[WorkerReport]:
    """Returns the last day's workers: the living ones first, and then newest first."""
    state = case((or_(_IS_ALIVE, WorkerRow.state == "failed"), WorkerRow.state), else_="gone")
    with database.transaction() as connection:
        rows = connection.execute(
            select(
                WorkerRow.id,
                WorkerRow.model,
                state.label("state"),
                WorkerRow.details,
                WorkerRow.seen_at,
            )
            .where(WorkerRow.seen_at > now(-DAY_SECONDS))
            .order_by(state.in_(("gone", "failed")), WorkerRow.id.desc())
            .limit(1000)
        )
        return [_from_columns(row._asdict()) for row in rows]


def ready_counts(database: Database) -> Counter[str]:
    return Counter(worker.model for worker in recent_workers(database) if worker.state == "ready")


def deployed_models(database: Database, settings: Settings) -> list[str]:
    """Returns the deployment's models, in the order in which a job's default is chosen."""
    return settings.models or hosted_models(database)


def served_models(database: Database, settings: Settings) -> list[str]:
    """Returns the deployment's models, and then any others for which a worker is alive."""
    alive = (worker.model for worker in recent_workers(database) if worker.is_alive)
    return list(dict.fromkeys([*deployed_models(database, settings), *alive]))


def hosted_models(database: Database) -> list[str]:
    """Returns the models that have a living worker, followed by those that recently had one."""
    with database.transaction() as connection:
        query = select(WorkerRow.model).order_by(_IS_ALIVE.desc(), WorkerRow.started_at)
        return list(dict.fromkeys(connection.scalars(query.where(WorkerRow.state != "failed"))))
