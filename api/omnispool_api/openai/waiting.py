"""How OpenAI's clients expect a route to behave: its statuses, their retries, and its wait."""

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


def idempotency_for(same: str, idempotency_key: str | None, retries: str) -> Idempotency:
    """Lets only the package's own retries rejoin a request, since one may well be meant twice."""
    if idempotency_key:
        return Idempotency(idempotency_key, same)
    return Idempotency(same, same, "first_try" if retries == "0" else "retry")


async def with_openais_statuses() -> AsyncIterator[None]:
    """Has a route answer 400 for a bad request, which is what OpenAI's clients catch."""
    try:
        yield
    except Refusal as refusal:
        refusal.status = 400 if refusal.status == 422 else refusal.status
        raise


def headers_for(job: JobSummary) -> dict[str, str]:
    """Returns the headers of a reply that this job gives."""
    return {"X-Request-Id": job.id, "X-Content-Type-Options": "nosniff"}


async def revive(services: Services, key: ApiKey, job: JobSummary) -> None:
    """Starts a new run of a repeated request's job, unless the request was at fault."""
    if job.status == "cancelled" or (job.error and job.error.code in OUR_FAULTS):
        with suppress(Refusal):  # a rival request has just done so
            await lifecycle.retry_job(services, key, job.id)


async def until_succeeded(
    services: Services, key: ApiKey, request: Request, job: JobSummary, param: str
) -> tuple[JobSummary, dict[str, str]]:
    """Returns the job with its reply's headers, or raises a Refusal that blames this parameter."""
    while not (job := await lifecycle.read_job(services, key, job.id, wait=30)).ended:
        if services.stopping.is_set():
            raise Outage(RESTARTING)
        if await request.is_disconnected():
            raise ClientDisconnect  # the job goes on, for a retry to rejoin
    check_succeeded(job, param)
    headers, outline = headers_for(job), await services.results.outline(job)
    if outline and outline.warnings:
        headers["Omnispool-Warnings"] = ", ".join(sorted({w.code for w in outline.warnings}))
    return job, headers
