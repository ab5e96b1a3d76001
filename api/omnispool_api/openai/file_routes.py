"""The routes under /v1/files, which hold the inputs and outputs of batches."""

import asyncio
import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from omnispool.errors import Code, Outage, Refusal
from omnispool.ids import new_id
from omnispool.jobs.validation import parse_model
from omnispool.openai.calls import unsupported
from omnispool.schemas.batches import MAX_FILE_BYTES, DeletedFile, ExpiresAfter, File, FilePage
from omnispool.storage.uris import S3Uri, file_key
from omnispool.store import files as store
from omnispool_api.auth import Caller, VisibleOwner
from omnispool_api.http.forms import FileLimit, UploadForm
from omnispool_api.http.media_replies import media_reply
from omnispool_api.http.parameters import After, Id, attachment
from omnispool_api.http.request_schemas import FILE_REQUEST_BODY
from omnispool_api.http.threads import from_database, from_storage
from omnispool_api.openai.waiting import with_openais_statuses
from omnispool_api.services import AppServices

router = APIRouter(
    prefix="/v1/files", tags=["batches"], dependencies=[Depends(with_openais_statuses)]
)

_EXPIRY = {"expires_after[anchor]": "anchor", "expires_after[seconds]": "seconds"}
_MOST_A_PAGE = 10_000
# Erasing one of a batch's jobs rewrites its output file. A download waits this long for the new
# file.
_REWRITING_SECONDS = 20


def _check_field(name: str) -> None:
    if name not in ("purpose", *_EXPIRY):
        raise unsupported(name, "is not supported. These are: file, purpose, expires_after.")


def _too_large(limit: int) -> Refusal:
    message = f"A batch's file may have {limit} bytes. Split it, or give its media by URL."
    return Refusal(Code.FILE_TOO_LARGE, message, param="file", status=413)


@router.post("", openapi_extra=FILE_REQUEST_BODY)
async def create_file(services: AppServices, key: Caller, request: Request) -> File:
    """Store a batch's input, which is JSON Lines."""
    await services.require_storage()
    file_id = new_id("file")
    limit = FileLimit(min(MAX_FILE_BYTES, services.settings.max_upload_bytes), _too_large)
    form = UploadForm(services, key.owner, lambda _: file_key(file_id), _check_field, limit)
    try:
        await form.read(request)
        if len(form.uploads) != 1:
            raise Refusal(Code.INVALID_REQUEST, "Send one `file`.", param="file")
        if form.fields.get("purpose") != ["batch"]:
            raise unsupported("purpose", "must be batch.")
        given = {
            short: form.fields[name][-1] for name, short in _EXPIRY.items() if name in form.fields
        }
        seconds = parse_model(ExpiresAfter, given).seconds
    except Exception:
        await form.discard()
        raise
    (upload,) = form.uploads
    columns = {"owner": key.owner, "filename": upload.input.filename, "size": upload.size}
    try:
        return await from_database(
            store.add_file, services.database, file_id, seconds, purpose="batch", **columns
        )
    except Refusal:
        await form.discard()
        raise


@router.get("")
async def list_files(
    services: AppServices,
    visible_owner: VisibleOwner,
    purpose: str = "",
    order: Literal["asc", "desc"] = "desc",
    limit: Annotated[int, Query(ge=1, le=_MOST_A_PAGE)] = _MOST_A_PAGE,
    after: After = "",
) -> FilePage:
    """List files, by default newest first."""
    return await from_database(
        store.list_files,
        services.database,
        visible_owner,
        purpose,
        order == "asc",
        limit,
        after,
    )


@router.get("/{id}")
async def get_file(services: AppServices, key: Caller, file_id: Id) -> File:
    """Describe a file."""
    return await from_database(store.get_file, services.database, file_id, key.visible_owner)


@router.get(
    "/{id}/content",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
async def get_file_content(
    services: AppServices, key: Caller, request: Request, file_id: Id
) -> Response:
    """Get a file's bytes, or a range of them."""
    deadline = time.monotonic() + _REWRITING_SECONDS
    which = (services.database, file_id, key.visible_owner)
    while not (content_key := await from_database(store.content_key, *which)):
        if time.monotonic() > deadline or services.stopping.is_set():
            raise Outage("The file is being written again, without a job that was erased.")
        await asyncio.sleep(0.25)
    uri = S3Uri(services.objects.bucket, content_key)
    reply = await media_reply(services.objects, request, uri, "application/octet-stream")
    reply.headers.update(attachment(f"{file_id}.jsonl"))
    return reply


@router.delete("/{id}")
async def delete_file(
    services: AppServices, visible_owner: VisibleOwner, file_id: Id
) -> DeletedFile:
    """Delete a file. A batch that is reading it continues, and its content is kept until then."""
    await services.require_storage()
    cleanups = await from_database(store.erase_file, services.database, file_id, visible_owner)
    await from_storage(services.cleaner.run, cleanups)
    return DeletedFile(id=file_id)
