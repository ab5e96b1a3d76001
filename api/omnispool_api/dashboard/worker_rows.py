"""A row for each place where a worker runs, however often it has been restarted there. Pure."""

from collections import defaultdict
from dataclasses import dataclass

from omnispool.ids import made_at
from omnispool.store.workers import WorkerReport


@dataclass
class WorkerRow:
    """Holds the latest worker in a place. `id` is that of the first, and so never changes."""

    id: str
    worker: WorkerReport
    restarts: int = 0


def worker_rows(workers: list[WorkerReport]) -> list[WorkerRow]:
    """A worker takes the row of one of its model that had ended on its host before it began."""
    places: defaultdict[tuple[str, str], list[WorkerRow]] = defaultdict(list)
    for worker in sorted(workers, key=lambda worker: worker.id):
        rows = places[worker.model, worker.details.host]
        row = next((row for row in reversed(rows) if _replaces(worker, row.worker)), None)
        if row:
            row.worker, row.restarts = worker, row.restarts + 1
        else:
            rows.append(WorkerRow(worker.id, worker))
    rows = [row for of_place in places.values() for row in of_place]
    return sorted(rows, key=lambda row: (not row.worker.is_alive, row.worker.model, row.id))


def _replaces(new: WorkerReport, old: WorkerReport) -> bool:
    return not old.is_alive and old.seen_at is not None and old.seen_at < made_at(new.id)
