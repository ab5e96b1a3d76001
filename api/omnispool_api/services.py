"""What routes need, and how they call it without ever hanging."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, ParamSpec, TypeVar

import anyio
from fastapi import Depends, Request

from omnispool.catalogue import load_catalogue
from omnispool.errors import Outage
from omnispool.objects import ObjectStore
from omnispool.queue import JobQueue
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.workers import hosted_models
from omnispool_api.rate_limit import RateLimiter
from omnispool_api.waiting import JobEndings

P = ParamSpec("P")
T = TypeVar("T")

_DATABASE_SECONDS = 8
_STORAGE_PING_SECONDS = 4
_STORAGE_TRUSTED_SECONDS = 1


async def _within(seconds: float, service: str, call: Callable[[], T]) -> T:
    with anyio.move_on_after(seconds):
        return await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
    raise Outage(f"{service} did not answer within {seconds} seconds.")


async def from_database(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a store function in a thread, and give up on a Postgres that has frozen."""
    return await _within(_DATABASE_SECONDS, "Postgres", partial(function, *args, **kwargs))


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalogue = load_catalogue(settings.catalogue)
        for name in settings.models:
            self.catalogue.find(name)
        self.database = Database(settings, connections=16)
        self.objects = ObjectStore(settings)
        self.queue = JobQueue(settings)
        self.endings = JobEndings(self.database)
        self.rate_limiter = RateLimiter()
        self._storage_trusted_until = 0.0

    async def require_storage(self) -> None:
        if time.monotonic() > self._storage_trusted_until:
            await _within(_STORAGE_PING_SECONDS, "S3", self.objects.ping)
            self._storage_trusted_until = time.monotonic() + _STORAGE_TRUSTED_SECONDS

    async def unreachable(self) -> list[str]:
        """Of the services that a page can be shown without."""
        down = []
        for name, ping in (("Redis", self.queue.ping), ("S3", self.objects.ping)):
            try:
                await _within(1, name, ping)
            except Outage:
                down.append(name)
        return down

    async def deployed_models(self) -> list[str]:
        """In order of preference as a task's default."""
        return self.settings.models or await from_database(hosted_models, self.database)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


AppServices = Annotated[Services, Depends(_services)]
