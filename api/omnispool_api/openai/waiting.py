"""Makes routes behave as OpenAI's clients expect: statuses, retries, and waiting for a job."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request
from starlette.requests import ClientDisconnect

from omnispool.errors import Outage, Refusal
from omnispool.openai.calls import OUR_FAULTS, check_succeeded
from omnispool.schemas.jobs import JobSummary
from omnispool.store.jobs.submissions import Idempotency
from omnispool.store.keys import ApiKey
from omnispool_api.http.draining import RESTARTING
from omnispool_api.jobs import lifecycle
from omnispool_api.services import Services

Retries = Annotated[str, Header(alias="X-Stainless-Retry-Count", include_in_schema=False)]


def idempotency_for(digest: str, idempotency_key: str | None, retries: str) -> Idempotency:
    """Decides whether a request may be answered by the job of an earlier one with this digest.

    A caller may send one request twice on purpose, so without an Idempotency-Key only the `openai`
    package's automatic retries reuse a job.
    """
    if idempotency_key:
        return Idempotency(idempotency_key, digest)
    return Idempotency(digest, digest, "first_try" if retries == "0" else "retry")


async def with_openais_statuses() -> AsyncIterator[None]:
    """A dependency that turns 422 into 400, the status that OpenAI's clients expect."""
    try:
        yield
    except Refusal as refusal:
        refusal.status = 400 if refusal.status == 422 else refusal.status
        raise


def headers_for(job: JobSummary) -> dict[str, str]:
    return {"X-Request-Id": job.id, "X-Content-Type-Options": "nosniff"}


async def rerun_if_needed(services: Services, key: ApiKey, job: JobSummary) -> None:
    """Runs a reused job again if it was cancelled, or failed through the service's own fault."""
    if job.status == "cancelled" or (job.error and job.error.code in OUR_FAULTS):
        with suppress(Refusal):  # a concurrent request has just restarted it
            await lifecycle.retry_job(services, key, job.id)


async def until_succeeded(
    services: Services, key: ApiKey, request: Request, job: JobSummary, param: str
) -> tuple[JobSummary, dict[str, str]]:
    """Waits for the job, and returns it with the reply's headers.

    If the job does not succeed, raises a Refusal that names `param`.
    """
    while not (job := await lifecycle.read_job(services, key, job.id, wait=30)).ended:
        if services.stopping.is_set():
            raise Outage(RESTARTING)
        if await request.is_disconnected():
            raise ClientDisconnect  # the job continues, so that a retry can reuse it
    check_succeeded(job, param)
    headers, outline = headers_for(job), await services.results.outline(job)
    if outline and outline.warnings:
        headers["Omnispool-Warnings"] = ", ".join(sorted({w.code for w in outline.warnings}))
    return job, headers
