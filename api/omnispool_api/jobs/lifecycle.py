"""Waiting for, cancelling and retrying a job."""

import asyncio
from contextlib import suppress

from omnispool.schemas.jobs import JobSummary
from omnispool.store.ingestions import controls
from omnispool.store.jobs import transitions
from omnispool.store.jobs.queries import get_job
from omnispool.store.keys import ApiKey
from omnispool_api.http.threads import from_database
from omnispool_api.jobs.submission import wake_workers
from omnispool_api.services import Services

_LONGEST_WAIT_SECONDS = 50  # nginx and AWS's load balancers cut a silent request at 60


async def read_job(services: Services, key: ApiKey, job_id: str, wait: float = 0) -> JobSummary:
    """Returns the job, after waiting up to `wait` seconds for it to end.

    The wait ends early when the API shuts down.
    """
    deadline = asyncio.get_running_loop().time() + min(wait, _LONGEST_WAIT_SECONDS)
    # Subscribe before the first read, so that no notification falls between the two.
    with services.notifications.watch(job_id) as may_have_ended:
        while True:
            may_have_ended.clear()
            job = await from_database(get_job, services.database, job_id, key.visible_owner)
            is_time = services.stopping.is_set() or asyncio.get_running_loop().time() >= deadline
            if job.ended or is_time:
                return job
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await may_have_ended.wait()


async def cancel_job(services: Services, key: ApiKey, job_id: str) -> JobSummary:
    await from_database(transitions.cancel, services.database, job_id, key.visible_owner)
    return await read_job(services, key, job_id)


async def retry_job(services: Services, key: ApiKey, job_id: str) -> JobSummary:
    await from_database(controls.retry_job, services.database, services.settings, job_id, key)
    job = await read_job(services, key, job_id)
    await wake_workers(services, job.hosted_model)
    return job
