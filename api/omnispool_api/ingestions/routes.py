"""The routes under /v1/ingestions."""

from functools import partial
from typing import Any

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from omnispool.formats import exports
from omnispool.ingestions.s3_events import read_events
from omnispool.jobs.validation import parse_model
from omnispool.schemas.ingestions import (
    EventReceipt,
    ExportFormat,
    ExportRows,
    Ingestion,
    IngestionPage,
    IngestionRequest,
)
from omnispool.store.ingestions import controls, notifications, records
from omnispool.store.ingestions.exporting import export
from omnispool.store.jobs.submissions import Idempotency
from omnispool.store.keys import ApiKey
from omnispool_api.auth import Caller, VisibleOwner
from omnispool_api.erasure import ERASURE_GOES_ON, erasure_reply
from omnispool_api.http.bodies import read_json
from omnispool_api.http.parameters import After, Id, IdempotencyKey, PageSize, attachment
from omnispool_api.http.request_schemas import INGESTION_REQUEST_BODY, S3_EVENTS_BODY
from omnispool_api.http.threads import from_database
from omnispool_api.ingestions.admission import admit_ingestion
from omnispool_api.jobs.submission import request_digest
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/ingestions", tags=["ingestions"])


@router.post("", status_code=202, openapi_extra=INGESTION_REQUEST_BODY)
async def start_ingestion(
    services: AppServices,
    key: Caller,
    request: Request,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> Ingestion:
    """Run a job for each object under a prefix or in a manifest. Listing goes on afterwards."""
    body = await read_json(request, services, key.owner)
    ingestion = await create_ingestion(services, key, body, idempotency_key)
    response.headers["Location"] = f"/v1/ingestions/{ingestion.id}"
    return ingestion


async def create_ingestion(
    services: Services, key: ApiKey, body: Any, idempotency_key: str | None
) -> Ingestion:
    await services.require_storage()
    request = parse_model(IngestionRequest, body)
    admitted = await admit_ingestion(services, request, key)
    idempotency = (
        Idempotency(idempotency_key, request_digest("ingestion", body)) if idempotency_key else None
    )
    create = partial(
        records.create_ingestion,
        model_was_named=request.job.model is not None,
        formats_were_named=not request.manifest or "formats" in request.model_fields_set,
    )
    return await from_database(create, services.database, admitted, key, idempotency)


@router.get("")
async def list_ingestions(
    services: AppServices, visible_owner: VisibleOwner, limit: PageSize = 50, after: After = ""
) -> IngestionPage:
    """List ingestions, newest first."""
    return await from_database(
        records.list_ingestions, services.database, visible_owner, limit, after
    )


@router.delete("/{id}", status_code=204, responses=ERASURE_GOES_ON)
async def delete_ingestion(
    services: AppServices, visible_owner: VisibleOwner, ingestion_id: Id
) -> Response:
    """Erase it with its items and jobs. Outputs in your bucket stay."""
    return await erasure_reply(services, ingestion_id, visible_owner)


@router.get("/{id}")
async def get_ingestion(services: AppServices, key: Caller, ingestion_id: Id) -> Ingestion:
    """Get an ingestion with its counts."""
    return await from_database(
        records.get_ingestion, services.database, ingestion_id, key.visible_owner
    )


@router.post("/{id}/pause")
async def pause_ingestion(services: AppServices, key: Caller, ingestion_id: Id) -> Ingestion:
    """Pause it. Running jobs finish, and no other starts."""
    return await from_database(controls.pause, services.database, ingestion_id, key.visible_owner)


@router.post("/{id}/resume")
async def resume_ingestion(services: AppServices, key: Caller, ingestion_id: Id) -> Ingestion:
    """Go on with a paused ingestion. A watch moves to this key."""
    return await from_database(
        controls.resume, services.database, services.settings, ingestion_id, key
    )


@router.post("/{id}/cancel")
async def cancel_ingestion(services: AppServices, key: Caller, ingestion_id: Id) -> Ingestion:
    """Stop it, with its queued and running jobs."""
    return await from_database(controls.cancel, services.database, ingestion_id, key.visible_owner)


@router.post("/{id}/retry")
async def retry_ingestion(services: AppServices, key: Caller, ingestion_id: Id) -> Ingestion:
    """Run again what failed or was cancelled, with this key's rights."""
    # This call skips the usual database deadline, since it may update a million failed items.
    return await run_sync(controls.retry, services.database, services.settings, ingestion_id, key)


@router.post("/{id}/events", status_code=202, openapi_extra=S3_EVENTS_BODY)
async def post_s3_events(
    services: AppServices, key: Caller, request: Request, ingestion_id: Id
) -> EventReceipt:
    """Tell a watch of new objects, in the form of S3's event notifications."""
    watch = (services.database, ingestion_id, key.visible_owner)
    await from_database(notifications.check_takes_events, *watch)
    events = read_events(await read_json(request, services, key.owner))
    return await from_database(notifications.notify_watch, *watch, events)


@router.get(
    "/{id}/results",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in exports.CONTENT_TYPES.values()}}},
)
async def export_results(
    services: AppServices,
    key: Caller,
    ingestion_id: Id,
    format: ExportFormat = "jsonl",
    rows: ExportRows = "objects",
) -> Response:
    """Get a row for each chosen object, including those done already, or for each segment."""
    ingestion = await get_ingestion(services, key, ingestion_id)
    return export_file(services, ingestion, f"{ingestion.id}.{format}", format, rows)


def export_file(
    services: Services, ingestion: Ingestion, filename: str, format: ExportFormat, rows: ExportRows
) -> Response:
    content = export(services.database, ingestion, format, rows)
    headers = attachment(filename)
    return StreamingResponse(content, media_type=exports.CONTENT_TYPES[format], headers=headers)
