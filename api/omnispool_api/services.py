"""The state that all routes of an API process share."""

import asyncio
import time
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import Depends, Request

from omnispool.embeddings.queries import QueryQueue
from omnispool.errors import Outage
from omnispool.jobs.admission import admit
from omnispool.jobs.answer_options import must_call_a_tool
from omnispool.jobs.answer_schemas import check_schemas
from omnispool.jobs.model_advice import check_is_deployed
from omnispool.jobs.redaction_languages import check_can_be_redacted
from omnispool.models.catalogue import load_catalogue
from omnispool.object_cleaner import ObjectCleaner
from omnispool.queue.publisher import JobQueue
from omnispool.runtime.budgets import Budget, Held
from omnispool.runtime.limited_processes import MAX_LIMITED_PROCESSES
from omnispool.schemas.requests import JobOptions, JobSpec, StoredInput
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.keys import ApiKey
from omnispool.store.vectors.table import require_vectors
from omnispool.store.voices import check_are_known
from omnispool.store.workers import hosted_models, recent_workers, served_models
from omnispool_api.http.rate_limit import RateLimiter
from omnispool_api.http.threads import from_database, within
from omnispool_api.http.uploads import Uploads
from omnispool_api.jobs.notifications import JobNotifications
from omnispool_api.jobs.results import Results
from omnispool_api.jobs.streams import JobStreams
from omnispool_api.search_turns import SearchTurns

_STORAGE_PING_SECONDS = 4
_STORAGE_TRUSTED_SECONDS = 1


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.started_at = settings, int(time.time())
        self.catalogue = load_catalogue(settings.catalogue)
        for name in settings.models:
            self.catalogue.find_hosted(name)
        self.database = Database(settings, connections=16)
        self.objects = ObjectStore(settings)
        self.cleaner = ObjectCleaner(self.database, self.objects)
        self.queue = JobQueue(settings)
        self.queries = QueryQueue(settings)
        self.notifications = JobNotifications(self.database)
        self.rate_limiter = RateLimiter()
        self.uploads = Uploads(self.objects, settings)
        self._limited_processes = Budget(MAX_LIMITED_PROCESSES, keep_room=True)
        self.results = Results(self.database, self._limited_processes)
        self.search_turns = SearchTurns()
        self.stopping = asyncio.Event()
        self.streams = JobStreams(
            self.database, self.notifications, self.results, self.stopping, settings.max_streams
        )
        self._storage_trusted_until = 0.0

    def begin_to_stop(self) -> None:
        """Ends long polls and streams, so that their clients reconnect to another process."""
        self.stopping.set()
        self.notifications.wake_all()

    async def admit(self, options: JobOptions, inputs: list[StoredInput], key: ApiKey) -> JobSpec:
        """Validates a job's options and JSON schemas, and fills in the defaults."""
        deployed = await self.deployed_models()
        spec = admit(options, inputs, deployed, self.catalogue, self.settings, key.rights)
        if isinstance(spec.identify, list):
            await from_database(check_are_known, self.database, key.owner, spec.identify)
        if spec.redact and spec.language:
            workers = await from_database(recent_workers, self.database)
            own = [w.details.redacts_in for w in workers if w.model == spec.hosted_model]
            check_can_be_redacted(spec, list(filter(None, own)))
        if spec.embedding_models:
            await from_database(require_vectors, self.database, "embed")
        if spec.json_schema is not None or spec.questions or must_call_a_tool(spec):
            with await self._limited_processes.take(key.owner):
                await run_sync(check_schemas, spec)
        return spec

    async def turn_for_heavy_work(self, owner: str) -> Held:
        """Waits until the owner may do work that takes seconds of CPU time on a long result."""
        return await self._limited_processes.take(owner)

    async def require_deployed(self, spec: JobSpec) -> None:
        if spec.model_was_named and spec.hosted_model not in self.settings.models:
            check_is_deployed(
                spec, await from_database(served_models, self.database, self.settings)
            )

    async def require_storage(self) -> None:
        """Raises an Outage unless S3 has answered within the last second."""
        if time.monotonic() > self._storage_trusted_until:
            await within(_STORAGE_PING_SECONDS, "S3", self.objects.ping)
            self._storage_trusted_until = time.monotonic() + _STORAGE_TRUSTED_SECONDS

    async def unreachable(self) -> list[str]:
        """Returns the names of the services, among Redis and S3, that do not answer."""
        down = []
        for name, ping in (("Redis", self.queue.ping), ("S3", self.objects.ping)):
            try:
                await within(1, name, ping)
            except Outage:
                down.append(name)
        return down

    async def deployed_models(self) -> list[str]:
        """Returns the deployment's models, in order of preference as a task's default."""
        return self.settings.models or await from_database(hosted_models, self.database)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


AppServices = Annotated[Services, Depends(_services)]
