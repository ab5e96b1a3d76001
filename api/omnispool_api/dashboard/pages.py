"""What the dashboard shows."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from markupsafe import Markup

from omnispool.errors import Code, Refusal
from omnispool.formats.table import formats_for
from omnispool.schemas.jobs import Status
from omnispool.search import tokens_of
from omnispool.store import statistics
from omnispool.store.ingestions.records import list_ingestions
from omnispool.store.jobs import queries
from omnispool.store.workers import known_workers
from omnispool_api.dashboard.charts import charts
from omnispool_api.dashboard.diagnosis import diagnose
from omnispool_api.dashboard.playback import players
from omnispool_api.dashboard.rendering import go_to, page, render_transcript
from omnispool_api.dashboard.sessions import SignedIn
from omnispool_api.deployment_routes import list_models
from omnispool_api.http.parameters import LastEventId
from omnispool_api.http.threads import from_database
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.routes import job_stream
from omnispool_api.search_routes import Words, find_hits
from omnispool_api.services import AppServices

router = APIRouter()

Period = Literal["hour", "day", "week"]
_INTERVALS: dict[Period, tuple[int, int]] = {"hour": (60, 1), "day": (72, 20), "week": (84, 120)}
_PAGE_SIZE = 50


async def overview(
    services: AppServices, session: SignedIn, request: Request, period: Period = "hour"
) -> Response:
    """Shows admins the backlog, the charts and the failures."""
    if not session.key.admin:
        return go_to("/jobs")
    database = services.database
    backlogs = await from_database(statistics.backlogs, database)
    workers = await from_database(known_workers, database)
    for worker in workers:
        if worker.state == "ready":
            backlogs.setdefault(worker.model, statistics.Backlog())
    return page(
        request,
        "overview",
        banners=diagnose(backlogs, workers, await services.unreachable()),
        backlogs=dict(sorted(backlogs.items())),
        workers=workers,
        period=period,
        periods=list(_INTERVALS),
        charts=charts(await from_database(statistics.history, database, *_INTERVALS[period])),
        failures=await from_database(statistics.failures_by_cause, database, None),
    )


@router.get("/workers")
async def workers_page(services: AppServices, session: SignedIn, request: Request) -> Response:
    """Shows admins the workers of the last day."""
    if not session.key.admin:
        raise Refusal(Code.ADMIN_ONLY, "Workers are shown to admin keys only.", status=403)
    return page(request, "workers", workers=await from_database(known_workers, services.database))


@router.get("/jobs")
async def jobs_page(
    services: AppServices,
    session: SignedIn,
    request: Request,
    status: Status | Literal[""] = "",
    model: str = "",
    cause: str = "",
    ingestion: str = "",
    search: Annotated[str, Query(max_length=1024)] = "",
    after: str = "",
) -> Response:
    """Shows one page of jobs, filtered."""
    wanted = queries.JobFilter(
        status, model, ingestion=ingestion, error_code=cause, search=search.strip()
    )
    found = await from_database(
        queries.list_jobs, services.database, session.key.scope, wanted, _PAGE_SIZE, after
    )
    older = request.url.include_query_params(after=found.last_id).query if found.has_more else None
    filtered = bool(status or model or cause or ingestion or search)
    return page(
        request,
        "jobs",
        jobs=found.data,
        wanted=wanted,
        filtered=filtered,
        older=older,
        models=list(services.catalogue),
    )


@router.get("/jobs/{job_id}")
async def job_page(
    services: AppServices, session: SignedIn, request: Request, job_id: str
) -> Response:
    """Shows one job with its result and its events."""
    job = await lifecycle.read_job(services, session.key, job_id)
    events = await from_database(queries.list_events, services.database, job_id, session.key.scope)
    result = await services.results.outline(job)
    transcript = await services.results.rendered(job, render_transcript) if result else b""
    shown = page(
        request,
        "job",
        job=job,
        result=result,
        transcript=Markup(transcript.decode()),  # escaped by its own template
        events=events,
        formats=formats_for(job.has_speakers),
        players=players(job, result),
    )
    return services.results.reply(job, [bytes(shown.body)], "text/html", shown.headers)


@router.get("/jobs/{job_id}/stream")
async def job_page_stream(
    services: AppServices, session: SignedIn, job_id: str, last_event_id: LastEventId = 0
) -> Response:
    """Sends a job's page its text as it comes."""
    return await job_stream(services, session.key, job_id, last_event_id)


@router.get("/search")
async def search_page(
    services: AppServices,
    session: SignedIn,
    request: Request,
    q: Words = "",
    owner: str = "",
    after: str = "",
) -> Response:
    """Shows where something is said. Each hit leads to that moment on its job's page."""
    found = older = problem = None
    if tokens_of(q):
        found = await find_hits(
            services, session.key, owner, q, queries.JobFilter(), _PAGE_SIZE, after
        )
        older = found.has_more and request.url.include_query_params(after=found.last_id).query
    elif q:
        problem = "That has no letter or digit to search for."
    return page(request, "search", words=q, owner=owner, found=found, older=older, problem=problem)


@router.get("/ingestions")
async def ingestions_page(
    services: AppServices, session: SignedIn, request: Request, after: str = ""
) -> Response:
    """Shows one page of ingestions."""
    found = await from_database(list_ingestions, services.database, session.key.scope, 20, after)
    return page(request, "ingestions", found=found)


@router.get("/try")
async def try_page(services: AppServices, session: SignedIn, request: Request) -> Response:
    """Shows the upload form."""
    listed = (await list_models(services, session.key)).data
    models = [model for model in listed if not services.catalogue[model.id].reads_transcripts]
    return page(request, "try", models=sorted(models, key=lambda model: not model.workers))
