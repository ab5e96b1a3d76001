"""The dashboard's pages for listing, viewing and starting ingestions."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from omnispool.formats.table import FORMATS
from omnispool.schemas.ingestions import TABLE_FORMAT, ExportFormat, ExportRows, Ingestion
from omnispool.store.ingestions import browsing
from omnispool.store.ingestions.records import get_ingestion, list_ingestions
from omnispool.store.jobs.diagnosis import open_work
from omnispool_api.dashboard.addresses import page_links
from omnispool_api.dashboard.job_form import form_choices
from omnispool_api.dashboard.rendering import page
from omnispool_api.dashboard.sessions import SignedIn
from omnispool_api.dashboard.titles import name_for_download
from omnispool_api.dashboard.waiting import read_service_state
from omnispool_api.http.threads import from_database
from omnispool_api.ingestions.routes import export_file
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/ingestions")

_INGESTIONS_A_PAGE, _OBJECTS_A_PAGE = 20, 50


async def _models_of(services: Services, ingestions: list[Ingestion]) -> dict[str, list[str]]:
    """Maps each ingestion's id to its jobs' models, or to the model it names if it has no jobs."""
    ids = [each.id for each in ingestions]
    models = await from_database(browsing.models_in_use, services.database, ids)
    for ingestion in ingestions:
        # An adapter's jobs are stored under its base model's name, so show the adapter's instead.
        own = services.catalogue.get(ingestion.job.get("model", ""))
        if own and models[ingestion.id] in ([], [own.hosted_model]):
            models[ingestion.id] = [own.name]
    return models


@router.get("")
async def ingestions_page(
    services: AppServices, session: SignedIn, request: Request, after: str = ""
) -> Response:
    visible_owner = session.key.visible_owner
    found = await from_database(
        list_ingestions, services.database, visible_owner, _INGESTIONS_A_PAGE, after
    )
    links = page_links(request, found.last_id if found.has_more else None)
    state = await read_service_state(services, session.key)
    banners = {each.id: state.of_ingestion(each) for each in found.data}
    models = await _models_of(services, found.data)
    return page(
        request, "ingestions", ingestions=found.data, links=links, banners=banners, models=models
    )


@router.get("/new")
async def new_ingestion_page(
    services: AppServices, session: SignedIn, request: Request
) -> Response:
    sources = session.key.rights.sources
    return page(
        request,
        "new_ingestion",
        sources=services.settings.allowed_sources if sources is None else sources,
        formats=[*FORMATS, TABLE_FORMAT],
        token=secrets.token_hex(16),
        **await form_choices(services, session.key),
    )


@router.get("/{ingestion_id}")
async def ingestion_page(
    services: AppServices,
    session: SignedIn,
    request: Request,
    ingestion_id: str,
    show: str = "",
    cause: str = "",
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
) -> Response:
    database = services.database
    ingestion = await from_database(
        get_ingestion, database, ingestion_id, session.key.visible_owner
    )
    wanted = (ingestion, show, cause, _OBJECTS_A_PAGE + 1, after)
    items = await from_database(browsing.list_items, database, *wanted)
    shown = items[:_OBJECTS_A_PAGE]
    work = [] if ingestion.ended else await from_database(open_work, database, ingestion_id)
    return page(
        request,
        "ingestion",
        ingestion=ingestion,
        models=await _models_of(services, [ingestion]),
        banners=(await read_service_state(services, session.key)).of_ingestion(ingestion, work),
        causes=await from_database(browsing.list_causes, database, ingestion_id),
        most_counted=browsing.MOST_FAILURES_COUNTED,
        items=shown,
        choices=list(browsing.STATES_SHOWN_AS),
        show="failed" if cause else show,
        cause=cause,
        links=page_links(request, shown[-1].id if len(items) > len(shown) else None),
    )


@router.get("/{ingestion_id}/results")
async def download_results(
    services: AppServices,
    session: SignedIn,
    ingestion_id: str,
    format: ExportFormat,
    rows: ExportRows = "objects",
) -> Response:
    ingestion = await from_database(
        get_ingestion, services.database, ingestion_id, session.key.visible_owner
    )
    extension = format if rows == "objects" else f"segments.{format}"
    return export_file(services, ingestion, name_for_download(ingestion, extension), format, rows)
