"""The routes under /v1/batches. A batch runs as an ingestion of a file from /v1/files."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import parse_model
from omnispool.openai.batches import BatchState, batch_id_of
from omnispool.schemas.batches import Batch, BatchPage, BatchRequest
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.storage.uris import file_key
from omnispool.store.files import get_file
from omnispool.store.ingestions import batches as store
from omnispool.store.ingestions import controls, records
from omnispool_api.auth import Caller, VisibleOwner
from omnispool_api.erasure import ERASURE_GOES_ON, erasure_reply
from omnispool_api.http.bodies import read_json
from omnispool_api.http.parameters import After, Id, IdempotencyKey, refuse_unknown_parameters
from omnispool_api.http.request_schemas import json_body
from omnispool_api.http.threads import from_database
from omnispool_api.jobs.submission import request_digest
from omnispool_api.openai.waiting import Retries, idempotency_for, with_openais_statuses
from omnispool_api.services import AppServices

router = APIRouter(
    prefix="/v1/batches", tags=["batches"], dependencies=[Depends(with_openais_statuses)]
)


@router.post("", openapi_extra=json_body(BatchRequest))
async def create_batch(
    services: AppServices,
    key: Caller,
    request: Request,
    idempotency_key: IdempotencyKey = None,
    retries: Retries = "0",
) -> Batch:
    """Run a job for each line of a file. The lines are checked afterwards."""
    body = await read_json(request, services, key.owner)
    wanted, database = parse_model(BatchRequest, body), services.database
    # Even an admin may only use their own file, since its requests run as the caller.
    file = await from_database(get_file, database, wanted.input_file_id, key.owner)
    if file.purpose != "batch":
        message = f"{file.id} is a batch's output, and its purpose is not batch."
        raise Refusal(Code.INVALID_REQUEST, message, param="input_file_id")
    state = BatchState(
        **wanted.model_dump(include={"endpoint", "input_file_id", "metadata"}),
        output_seconds=wanted.output_expires_after.seconds,
        expires_at=int(time.time() + services.settings.batch_seconds),
    )
    as_ingestion = IngestionRequest(manifest=services.objects.uri(file_key(file.id)))
    idempotency = idempotency_for(request_digest("batch", body), idempotency_key, retries)
    ingestion = await from_database(
        records.create_ingestion, database, as_ingestion, key, idempotency, state
    )
    return await get_batch(services, key, batch_id_of(ingestion.id))


@router.get("")
async def list_batches(
    services: AppServices,
    visible_owner: VisibleOwner,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    after: After = "",
) -> BatchPage:
    """List batches, newest first."""
    return await from_database(store.list_batches, services.database, visible_owner, limit, after)


@router.delete(
    "/{id}",
    status_code=204,
    responses=ERASURE_GOES_ON,
    dependencies=[Depends(refuse_unknown_parameters)],
)
async def delete_batch(
    services: AppServices, visible_owner: VisibleOwner, batch_id: Id
) -> Response:
    """Erase a batch with its jobs and files. An input file that another batch uses is kept."""
    batch = await from_database(store.get_batch, services.database, batch_id, visible_owner)
    return await erasure_reply(services, batch.ingestion, visible_owner)


@router.get("/{id}")
async def get_batch(services: AppServices, key: Caller, batch_id: Id) -> Batch:
    """Get a batch with its counts."""
    return await from_database(store.get_batch, services.database, batch_id, key.visible_owner)


@router.post("/{id}/cancel")
async def cancel_batch(services: AppServices, key: Caller, batch_id: Id) -> Batch:
    """Cancel a batch. The lines that have succeeded are still written to its output file."""
    batch = await get_batch(services, key, batch_id)
    await from_database(controls.cancel, services.database, batch.ingestion, key.visible_owner)
    return await get_batch(services, key, batch_id)
