"""What the dashboard's buttons do."""

from contextlib import suppress
from typing import Literal

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from starlette.background import BackgroundTask

from omnispool.errors import Refusal
from omnispool.formats.table import FormatName
from omnispool.schemas.ingestions import ExportFormat, ExportRows
from omnispool.store.ingestions import controls
from omnispool.store.jobs import queries
from omnispool.store.jobs.publishing import publish
from omnispool_api.dashboard.rendering import go_to, home_of
from omnispool_api.dashboard.sessions import SignedIn, read_form
from omnispool_api.ingestions.routes import export_results
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.routes import result_file
from omnispool_api.jobs.submission import submit
from omnispool_api.services import AppServices, Services

router = APIRouter()

_RETRY_PAGE = 100
_JOB_ACTIONS = {"cancel": lifecycle.cancel_job, "retry": lifecycle.retry_job}


async def _back(request: Request, fallback: str) -> Response:
    """To the list that the button was on. Only its query is taken from the form."""
    query = (await read_form(request)).get("list")
    return go_to(fallback if query is None else f"/jobs{query if query.startswith('?') else ''}")


@router.post("/jobs")
async def try_a_file(services: AppServices, session: SignedIn, request: Request) -> dict[str, str]:
    """Submits the upload form, and answers with the new job's page."""
    job = await submit(services, session.key, request, None)
    return {"page": f"{home_of(request)}/jobs/{job.id}"}


@router.post("/jobs/{job_id}/{action}")
async def act_on_job(
    services: AppServices,
    session: SignedIn,
    request: Request,
    job_id: str,
    action: Literal["cancel", "retry"],
) -> Response:
    """Cancels or retries one job."""
    await _JOB_ACTIONS[action](services, session.key, job_id)
    return await _back(request, f"/jobs/{job_id}")


def _retry_failed(
    services: Services, scope: str | None, cause: str, after: str | None, everything: bool
) -> str | None:
    """Returns where to go on from. By cursor, so that a job that fails again is not met again."""
    database, wanted = services.database, queries.JobFilter(error_code=cause)
    while True:
        found = queries.list_jobs(database, scope, wanted, _RETRY_PAGE, after)
        for job in found.data:
            with suppress(Refusal):  # changed meanwhile, or its upload or ingestion is gone
                publish(database, services.queue, [controls.retry_job(database, job.id, scope)])
        after = found.last_id if found.has_more else None
        if not (after and everything):
            return after


@router.post("/failures/{cause}/retry")
async def retry_all_with_cause(services: AppServices, session: SignedIn, cause: str) -> Response:
    """Retries every job that failed with this code. A long list is finished in the background."""
    response, scope = go_to(""), session.key.scope
    if after := await run_sync(_retry_failed, services, scope, cause, None, False):
        response.background = BackgroundTask(_retry_failed, services, scope, cause, after, True)
    return response


@router.post("/ingestions/{ingestion_id}/{action}")
async def act_on_ingestion(
    services: AppServices,
    session: SignedIn,
    ingestion_id: str,
    action: Literal["pause", "resume", "cancel", "retry"],
) -> Response:
    """Pauses, resumes, cancels or retries an ingestion."""
    await run_sync(getattr(controls, action), services.database, ingestion_id, session.key.scope)
    return go_to("/ingestions")


@router.get("/jobs/{job_id}/result")
async def download_result(
    services: AppServices, session: SignedIn, job_id: str, format: FormatName
) -> Response:
    """Serves a job's result as a file."""
    return await result_file(services, session.key, job_id, format)


@router.get("/ingestions/{ingestion_id}/results")
async def download_results(
    services: AppServices,
    session: SignedIn,
    ingestion_id: str,
    format: ExportFormat,
    rows: ExportRows = "objects",
) -> Response:
    """Serves an ingestion's export."""
    return await export_results(services, session.key, ingestion_id, format, rows)
