"""The banners that explain why one job or ingestion is waiting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from omnispool.models.catalogue import Catalogue
from omnispool.schemas.ingestions import Ingestion
from omnispool.store.jobs.diagnosis import OpenWork
from omnispool.store.keys import ApiKey
from omnispool.store.schedulers import has_scheduler
from omnispool.store.workers import WorkerReport, known_workers
from omnispool_api.dashboard.diagnosis import (
    NO_SCHEDULER,
    living_worker_ids,
    standstills,
    without_a_worker,
)
from omnispool_api.dashboard.notices import Banner
from omnispool_api.http.threads import from_database
from omnispool_api.services import Services


@dataclass(frozen=True)
class ServiceState:
    """The state of the workers and the scheduler. Only admins are shown errors and commands."""

    workers: list[WorkerReport]
    has_scheduler: bool
    for_an_admin: bool
    catalogue: Catalogue

    def of_job(self, work: Sequence[OpenWork]) -> list[Banner]:
        """Explains what blocks a job's steps. Simply waiting in the queue gets no banner."""
        if any(each.paused for each in work):
            return [Banner("warn", "Its ingestion is paused.")]
        waiting = self._not_under_way(work)
        banners = self._without_workers(each.model for each in waiting)
        if has_lost_its_worker := any(each.worker for each in waiting):
            banners.insert(0, Banner("warn", "Its worker is gone, so it will be queued again."))
        holders = {each.worker for each in work}
        banners += standstills([worker for worker in self.workers if worker.id in holders])
        if any(each.is_backing_off for each in waiting):
            banners.append(Banner("info", "An attempt has failed. The next comes after a pause."))
        # If the job's worker is gone, also warn of a missing scheduler: only the scheduler can
        # queue the job's steps again.
        return banners + self._without_scheduler() if has_lost_its_worker else banners

    def of_ingestion(self, ingestion: Ingestion, work: Sequence[OpenWork] = ()) -> list[Banner]:
        """Explains what blocks an ingestion, whose jobs may need several models."""
        if ingestion.status != "running":
            return []
        models = [each.model for each in self._not_under_way(work)]
        if ingestion.counts.queued and "model" in ingestion.job and not (ingestion.dry_run or work):
            entry = self.catalogue.get(ingestion.job["model"])
            models.append(entry.hosted_model if entry else ingestion.job["model"])
        return self._without_workers(models) + self._without_scheduler()

    def _not_under_way(self, work: Sequence[OpenWork]) -> list[OpenWork]:
        living = living_worker_ids(self.workers)
        return [each for each in work if each.worker not in living]

    def _without_workers(self, models: Iterable[str]) -> list[Banner]:
        banners = []
        for model in sorted(set(models)):
            own = [worker for worker in self.workers if worker.model == model]
            banners.append(without_a_worker(f"It waits for {model}", model, own, self.for_an_admin))
        return list(filter(None, banners))

    def _without_scheduler(self) -> list[Banner]:
        if self.has_scheduler:
            return []
        return [NO_SCHEDULER if self.for_an_admin else NO_SCHEDULER._replace(command=None)]


async def read_service_state(services: Services, key: ApiKey) -> ServiceState:
    workers = await from_database(known_workers, services.database)
    is_scheduled = await from_database(has_scheduler, services.database)
    return ServiceState(workers, is_scheduled, key.admin, services.catalogue)
