"""Erasing a job or an ingestion during a request. The scheduler finishes whatever is left."""

import time
from typing import Any

from anyio.to_thread import run_sync
from fastapi import Response

from omnispool.store.erasure import ingestions
from omnispool.store.erasure.jobs import erase_jobs
from omnispool.store.jobs.queries import get_job
from omnispool_api.http.threads import from_database, from_storage
from omnispool_api.services import Services

_LONGEST_WAIT_SECONDS = 10
ERASURE_GOES_ON: dict[int | str, dict[str, Any]] = {
    202: {"description": "It is hidden, and the scheduler erases the rest of its jobs."}
}


async def erase_job(services: Services, job_id: str, visible_owner: str | None) -> None:
    await from_database(get_job, services.database, job_id, visible_owner)
    await services.require_storage()
    cleanups = await from_database(erase_jobs, services.database, [job_id])
    await from_storage(services.cleaner.run, cleanups)


async def erase_ingestion(services: Services, ingestion_id: str, visible_owner: str | None) -> bool:
    """Erases an ingestion with its jobs. Returns False if some are left to the scheduler."""
    await services.require_storage()
    database, deadline = services.database, time.monotonic() + _LONGEST_WAIT_SECONDS
    cleanups = await run_sync(ingestions.erase_ingestion, database, ingestion_id, visible_owner)
    await from_storage(services.cleaner.run, cleanups)
    while time.monotonic() < deadline and not services.stopping.is_set():
        of_part = await run_sync(ingestions.remove_next_part, database, ingestion_id)
        if of_part is None:
            return True
        await from_storage(services.cleaner.run, of_part)
    return False


async def erasure_reply(
    services: Services, ingestion_id: str, visible_owner: str | None
) -> Response:
    is_gone = await erase_ingestion(services, ingestion_id, visible_owner)
    return Response(status_code=204 if is_gone else 202)
