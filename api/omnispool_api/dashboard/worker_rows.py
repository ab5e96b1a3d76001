"""The rows of the workers page, in which a restarted worker keeps its predecessor's row."""

from collections import defaultdict
from dataclasses import dataclass

from omnispool.ids import made_at
from omnispool.store.workers import WorkerReport


@dataclass
class WorkerRow:
    """One row of the workers table, which stands for a worker and all its restarts.

    `worker` is the latest report. `id` is the first worker's id, so a restart does not change it.
    """

    id: str
    worker: WorkerReport
    restarts: int = 0


def worker_rows(workers: list[WorkerReport]) -> list[WorkerRow]:
    """Groups workers into rows.

    A worker counts as a restart of an earlier one with the same model and host, if that one had
    ended before it started.
    """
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
