"""Errands: jobs that the API creates for a request that waits, and erases afterwards."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from omnispool.errors import Code, Outage, Refusal
from omnispool.jobs.model_choice import default_model
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Result
from omnispool.store.keys import ApiKey
from omnispool.store.workers import ready_counts
from omnispool_api.erasure import erase_job
from omnispool_api.http.threads import from_database
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.submission import enqueue
from omnispool_api.services import Services

_WAIT_SECONDS = 45


async def nothing_to_discard() -> None:
    pass


async def model_for_errands(services: Services) -> str:
    """Picks any speech model with a ready worker, since all their workers have helper models."""
    ready = await from_database(ready_counts, services.database)
    preferred = [name for name in await services.deployed_models() if name in ready]
    if model := default_model("transcribe", [*preferred, *ready], services.catalogue):
        return model
    message = "This needs a worker of a model that transcribes, and none is ready."
    raise Refusal(Code.UNAVAILABLE, message, status=503, retry_after=10)


@asynccontextmanager
async def errand(
    services: Services,
    key: ApiKey,
    job_id: str,
    spec: JobSpec,
    discard_uploads: Callable[[], Awaitable[None]] = nothing_to_discard,
) -> AsyncIterator[Result]:
    """Runs the job and yields its result. The job and its files are erased when the block ends."""
    spec.priority = "high"  # a request is waiting, and the work is short
    await enqueue(services, key, job_id, spec, discard_uploads, None, is_ephemeral=True)
    try:
        job = await lifecycle.read_job(services, key, job_id, _WAIT_SECONDS)
        if job.error:
            raise Refusal(Code(job.error.code), job.error.message)
        if job.status != "succeeded":
            raise Outage(f"No worker did this within {_WAIT_SECONDS} s, so nothing was changed.")
        yield Result.model_validate_json(await services.results.file(job, "json"))
    finally:
        await erase_job(services, job_id, None)
