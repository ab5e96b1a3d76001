"""The handlers of the dashboard's buttons for jobs."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from starlette.background import BackgroundTask

from omnispool.errors import Code, Refusal
from omnispool.schemas.jobs import JobSummary
from omnispool.store.ingestions import controls
from omnispool.store.jobs import queries
from omnispool.store.jobs.diagnosis import (
    BATCH_EXPIRED,
    RETRIABLE,
    SAME_UPLOAD,
    UPLOAD_GONE,
    count_for_retry,
    has_failed_ingestion,
    would_fail_again,
)
from omnispool.store.keys import ApiKey
from omnispool.text import counted
from omnispool_api.dashboard.job_pages import ListedJobs
from omnispool_api.dashboard.notices import Banner, report
from omnispool_api.dashboard.sessions import SignedIn, read_form
from omnispool_api.erasure import erase_job
from omnispool_api.http.threads import from_database
from omnispool_api.jobs import lifecycle
from omnispool_api.services import AppServices, Services

router = APIRouter()

_RETRY_PAGE = 100
_WHY_LEFT = {
    "paused": "in a paused ingestion",
    "cancelled": "in a cancelled ingestion",
    UPLOAD_GONE: "whose upload is no longer stored",
    SAME_UPLOAD: "whose upload would fail again",
    BATCH_EXPIRED: "in a batch whose time has run out",
    "other": "that changed meanwhile, or that this key's rights or backlog do not allow",
}


def _report_outcome(
    request: Request, job: JobSummary, done: str | None, more: str = ""
) -> Response:
    name = job.label[-200:]
    notice = Banner("good", f"{done} {name}.{more}") if done else None
    unchanged = Banner("info", f"Nothing was changed: the status of {name} is {job.status}.")
    return report(request, notice or unchanged, f"/jobs/{job.id}")


@router.post("/jobs/{job_id}/cancel")
async def cancel(
    services: AppServices, session: SignedIn, request: Request, job_id: str
) -> Response:
    job = await lifecycle.read_job(services, session.key, job_id)
    if not job.ended:
        with suppress(Refusal):  # the job may have ended since it was read
            return _report_outcome(
                request, await lifecycle.cancel_job(services, session.key, job_id), "Cancelled"
            )
    return _report_outcome(request, await lifecycle.read_job(services, session.key, job_id), None)


async def _is_of_a_failed_ingestion(
    services: Services, visible_owner: str | None, job: JobSummary
) -> bool:
    if job.ingestion is None:
        return False
    its_jobs = queries.JobFilter(ingestion=job.ingestion)
    return await from_database(has_failed_ingestion, services.database, visible_owner, its_jobs)


@router.post("/jobs/{job_id}/retry")
async def retry(
    services: AppServices, session: SignedIn, request: Request, job_id: str
) -> Response:
    """Retries a job, unless it has been retried since the page with the button was shown."""
    job = await lifecycle.read_job(services, session.key, job_id)
    shown_run = (await read_form(request)).get("run", str(job.run))
    if str(job.run) == shown_run:
        reopens = await _is_of_a_failed_ingestion(services, session.key.visible_owner, job)
        try:
            await lifecycle.retry_job(services, session.key, job_id)
        except Refusal as refusal:
            job = await lifecycle.read_job(services, session.key, job_id)
            if refusal.code != Code.WRONG_STATUS or (job.ended and str(job.run) == shown_run):
                raise
        else:
            more = " Its ingestion goes on from where it failed." if reopens else ""
            return _report_outcome(request, job, "Retrying", more)
    return _report_outcome(request, job, "Already retried" if str(job.run) != shown_run else None)


@router.post("/jobs/{job_id}/erase")
async def erase(
    services: AppServices, session: SignedIn, request: Request, job_id: str
) -> Response:
    job = await lifecycle.read_job(services, session.key, job_id)
    await erase_job(services, job_id, session.key.visible_owner)
    kept = " Its ingestion's output files stay." if job.ingestion else ""
    text = f"Erased {job.label[-200:]} with its uploads and results.{kept}"
    return report(request, Banner("good", text), "/jobs", leave=True)


def _retry_page(
    services: Services, key: ApiKey, wanted: queries.JobFilter, after: str | None
) -> tuple[int, str | None]:
    """Retries one page of jobs, and returns how many and the cursor of the next page.

    Paging by cursor ensures that a job which quickly fails again is not retried twice.
    """
    database, retried = services.database, 0
    found = queries.list_jobs(database, key.visible_owner, wanted, _RETRY_PAGE, after)
    for job in (job for job in found.data if not would_fail_again(job)):
        with suppress(Refusal):  # the caller reports how many jobs were left, and why
            controls.retry_job(database, services.settings, job.id, key)
            services.queue.wake(job.hosted_model)
            retried += 1
    return retried, found.last_id if found.has_more else None


def _retry_the_rest(
    services: Services, key: ApiKey, wanted: queries.JobFilter, after: str | None
) -> None:
    while after:
        _, after = _retry_page(services, key, wanted, after)


@router.post("/failures/{code}/retry")
async def retry_all_with_cause(
    services: AppServices, session: SignedIn, request: Request, listed: ListedJobs, code: str
) -> Response:
    """Retries the listed jobs with this error code. All but the first page follow the reply."""
    visible_owner, wanted = session.key.visible_owner, replace(listed, error_code=code)
    left = await from_database(count_for_retry, services.database, visible_owner, wanted)
    reopens = await from_database(has_failed_ingestion, services.database, visible_owner, wanted)
    retried, after = await run_sync(_retry_page, services, session.key, wanted, None)
    others = max(0, left.pop(RETRIABLE, 0) - retried)
    left += Counter(other=0 if after else others)
    sentences = [f"Retrying {counted(retried, 'job')}."]
    if after and others:
        sentences.append(f"{others:,} more follow in the background.")
    if retried and reopens:
        sentences.append("Each failed ingestion of theirs goes on from where it failed.")
    sentences += [f"Left {count:,} {_WHY_LEFT[why]}." for why, count in left.items()]
    notice = Banner("warn" if left else "good", " ".join(sentences))
    response = report(request, notice, f"/jobs?{request.url.query}" if request.url.query else "")
    response.background = BackgroundTask(_retry_the_rest, services, session.key, wanted, after)
    return response
