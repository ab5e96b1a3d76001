"""The dashboard's pages for listing, viewing and searching jobs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from markupsafe import Markup

from omnispool.formats.table import FormatName, formats_for
from omnispool.schemas.jobs import Status
from omnispool.schemas.search import SearchBy
from omnispool.search.analysis import AnalysedText
from omnispool.store.jobs import queries
from omnispool.store.jobs.diagnosis import open_work
from omnispool_api.dashboard.addresses import page_links
from omnispool_api.dashboard.next_steps import next_step
from omnispool_api.dashboard.playback import players
from omnispool_api.dashboard.rendering import page, render_transcript
from omnispool_api.dashboard.sessions import SignedIn
from omnispool_api.dashboard.titles import name_for_download
from omnispool_api.dashboard.waiting import read_service_state
from omnispool_api.http.parameters import LastEventId
from omnispool_api.http.threads import from_database
from omnispool_api.jobs import lifecycle
from omnispool_api.jobs.routes import job_stream, result_file
from omnispool_api.search_routes import Words, find_hits
from omnispool_api.services import AppServices

router = APIRouter()

_PAGE_SIZE = 50


async def _filter(
    status: Status | Literal[""] = "",
    model: str = "",
    cause: str = "",
    ingestion: str = "",
    search: Annotated[str, Query(max_length=1024)] = "",
) -> queries.JobFilter:
    return queries.JobFilter(
        status, model, ingestion=ingestion, error_code=cause, search=search.strip()
    )


ListedJobs = Annotated[queries.JobFilter, Depends(_filter)]


@router.get("/jobs")
async def jobs_page(
    services: AppServices,
    session: SignedIn,
    request: Request,
    wanted: ListedJobs,
    after: str = "",
    rows_in_use: Annotated[str, Header(alias="X-Refresh")] = "",
) -> Response:
    """Shows one page of jobs.

    A refresh names in `X-Refresh` the rows that the reader is pointing at. Those are included even
    if they have left the page, so that they do not vanish from under the pointer.
    """
    database, visible_owner = services.database, session.key.visible_owner
    found = await from_database(
        queries.list_jobs, database, visible_owner, wanted, _PAGE_SIZE, after
    )
    jobs = found.data
    if missing := set(rows_in_use.split()[: 2 * _PAGE_SIZE]) - {job.id for job in jobs}:
        jobs += await from_database(queries.find_jobs, database, list(missing), visible_owner)
    return page(
        request,
        "jobs",
        jobs=sorted(jobs, key=lambda job: job.id, reverse=True),
        wanted=wanted,
        filtered=any(vars(wanted).values()),
        query=request.url.remove_query_params(["after", "back"]).query,
        links=page_links(request, found.last_id if found.has_more else None),
        models=list(services.catalogue),
    )


@router.get("/jobs/{job_id}")
async def job_page(
    services: AppServices, session: SignedIn, request: Request, job_id: str
) -> Response:
    job = await lifecycle.read_job(services, session.key, job_id)
    events = await from_database(
        queries.list_events, services.database, job_id, session.key.visible_owner
    )
    banners = []
    if not job.ended:
        work = await from_database(open_work, services.database, job_id=job_id)
        banners = (await read_service_state(services, session.key)).of_job(work)
    result = await services.results.outline(job)
    transcript = await services.results.rendered(job, render_transcript) if result else b""
    shown = page(
        request,
        "job",
        job=job,
        banners=banners,
        next_step=await next_step(services, job),
        result=result,
        transcript=Markup(transcript.decode()),  # transcript.html has escaped the text
        events=events.data,
        formats=formats_for(job),
        players=players(job, result, session.key, services.settings),
    )
    return services.results.reply(job, [bytes(shown.body)], "text/html", shown.headers)


@router.get("/jobs/{job_id}/exists", status_code=204)
async def job_exists(services: AppServices, session: SignedIn, job_id: str) -> None:
    """Lets a finished job's page notice an erasure without fetching the transcript again."""
    await lifecycle.read_job(services, session.key, job_id)


@router.get("/jobs/{job_id}/stream")
async def job_page_stream(
    services: AppServices, session: SignedIn, job_id: str, last_event_id: LastEventId = 0
) -> Response:
    return await job_stream(services, session.key, job_id, last_event_id)


@router.get("/jobs/{job_id}/result")
async def download_result(
    services: AppServices,
    session: SignedIn,
    job_id: str,
    format: FormatName,
    version: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
) -> Response:
    job = await lifecycle.read_job(services, session.key, job_id)
    return await result_file(services, job, name_for_download(job, format), format, version=version)


@router.get("/search")
async def search_page(
    services: AppServices,
    session: SignedIn,
    request: Request,
    q: Words = "",
    by: SearchBy = "words",
    owner: str = "",
    after: str = "",
) -> Response:
    found = problem = None
    if AnalysedText(q).tokens:
        found = await find_hits(
            services, request, session.key, owner, q, queries.JobFilter(), _PAGE_SIZE, after, by
        )
    elif q:
        problem = "That has no letter or digit to search for."
    links = page_links(request, found.last_id if found and found.has_more else None)
    deployed = filter(None, map(services.catalogue.get, await services.deployed_models()))
    embedded = {kind for entry in deployed if entry.embeds for kind in entry.modalities}
    shown = {"words": q, "by": by, "owner": owner, "found": found, "problem": problem}
    return page(request, "search", links=links, embedded=embedded, **shown)
