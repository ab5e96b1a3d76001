"""The routes under /v1/uploads, by which a file goes from a browser straight to S3."""

import re
from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, Request, Response

from omnispool.errors import Code, Outage, Refusal
from omnispool.ids import new_id
from omnispool.jobs.validation import parse_model
from omnispool.schemas.uploads import DirectUpload, UploadPart, UploadRequest
from omnispool.storage.multipart import Part
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import S3Uri, direct_upload_prefix
from omnispool.store import direct_uploads as store
from omnispool.store.direct_uploads import StoredUpload
from omnispool.store.keys import ApiKey
from omnispool_api.auth import AnyCaller, owner_to_show
from omnispool_api.http.bodies import read_json
from omnispool_api.http.parameters import Id, Owner
from omnispool_api.http.request_schemas import json_body
from omnispool_api.http.threads import from_database, from_storage
from omnispool_api.http.uploads import upload_too_large
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/uploads", tags=["uploads"])

# A file name is cut to this length, since some S3 stores allow only 255 bytes between slashes.
_MAX_NAME_BYTES = 200


@router.post("", status_code=201, openapi_extra=json_body(UploadRequest))
async def start_upload(
    services: AppServices, key: AnyCaller, request: Request, reply: Response
) -> DirectUpload:
    """Get a signed URL for each part of a file. PUT the parts in any order, then complete it."""
    settings, objects = services.settings, services.objects
    wanted = parse_model(UploadRequest, await read_json(request, services, key.owner))
    if not wanted.size:
        raise Refusal(Code.EMPTY_FILE, "The file is empty (0 bytes).", param="size")
    if wanted.size > settings.max_upload_bytes:
        raise upload_too_large(settings.max_upload_bytes, "size")
    await from_database(store.check_room, services.database, key.owner)
    upload_id = new_id("upl")
    target = direct_upload_prefix(key.owner, upload_id) + _name_in_a_key(wanted.filename)
    upload = StoredUpload(
        upload_id,
        key.owner,
        target,
        await services.uploads.call_s3(key.owner, objects.start_multipart, target),
        wanted.size,
        services.uploads.part_bytes,
        datetime.now(UTC) + timedelta(seconds=settings.direct_upload_seconds),
        made_by=key.maker,
    )
    try:
        await from_database(store.add_upload, services.database, upload)
    except Refusal:
        await from_storage(objects.abort_multipart, upload.key, upload.multipart_id)
        raise
    reply.headers["Cache-Control"] = "no-store"
    return await services.uploads.call_s3(key.owner, _describe, objects, upload, upload.parts)


@router.get("/{id}")
async def get_upload(
    services: AppServices, key: AnyCaller, upload_id: Id, reply: Response
) -> DirectUpload:
    """Get the parts that are still to be sent, to resume an upload."""
    upload = await _find(services, key, upload_id)

    def look() -> DirectUpload:
        if upload.completed:
            return _describe(services.objects, upload, [])
        received = services.objects.received_parts(upload.key, upload.multipart_id)
        return _describe(services.objects, upload, [p for p in upload.parts if p not in received])

    reply.headers["Cache-Control"] = "no-store"
    return await services.uploads.call_s3(key.owner, look)


@router.post("/{id}/complete")
async def complete_upload(services: AppServices, key: AnyCaller, upload_id: Id) -> DirectUpload:
    """Join the parts, after which `uri` can be a job's input. It takes no body."""
    upload = await _find(services, key, upload_id)
    if not upload.completed:
        await services.uploads.call_s3(key.owner, _join, services.objects, upload)
        await from_database(store.mark_completed, services.database, upload.id)
    return _describe(services.objects, upload, []).model_copy(update={"status": "completed"})


@router.delete("/{id}", status_code=204)
async def delete_upload(
    services: AppServices, key: AnyCaller, upload_id: Id, owner: Owner = ""
) -> None:
    """Drop the upload's parts, or its file."""
    upload = await _find(services, key, upload_id, owner)
    await from_storage(services.objects.abort_multipart, upload.key, upload.multipart_id)
    await from_storage(services.objects.erase, [upload.key])
    await from_database(store.forget_upload, services.database, upload.id)


async def _find(services: Services, key: ApiKey, upload_id: str, owner: str = "") -> StoredUpload:
    which = (upload_id, owner_to_show(key, owner), key.maker)
    return await from_database(store.find_upload, services.database, *which)


def _name_in_a_key(filename: str) -> str:
    """Makes a file name safe for an S3 key.

    A long name is cut at the front, since only the extension identifies a headerless format.
    """
    name = re.sub(r"[\x00-\x1f\x7f\ufffe\uffff]", "_", re.split(r"[/\\]", filename)[-1]).strip()
    name = name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return name if name.strip(".") else "upload"


def _describe(objects: ObjectStore, upload: StoredUpload, missing: list[Part]) -> DirectUpload:
    seconds = max(1, int((upload.expires_at - datetime.now(UTC)).total_seconds()))
    return DirectUpload(
        id=upload.id,
        status="completed" if upload.completed else "pending",
        uri=objects.uri(upload.key),
        size=upload.size,
        part_size=upload.part_size,
        parts=[
            UploadPart(
                number=part.number,
                offset=(part.number - 1) * upload.part_size,
                size=part.size,
                url=objects.signed_part_url(upload.key, upload.multipart_id, part, seconds),
            )
            for part in missing
        ],
        expires_at=upload.expires_at,
    )


def _join(objects: ObjectStore, upload: StoredUpload) -> None:
    """Completes the multipart upload.

    The parts' sizes are checked here, since some stores do not enforce the size in a signed URL.
    """
    received = objects.received_parts(upload.key, upload.multipart_id)
    missing = [str(part.number) for part in upload.parts if part not in received]
    try:
        if missing:
            raise Refusal(
                Code.UPLOAD_INCOMPLETE,
                f"{len(missing)} of the {len(upload.parts)} parts are missing or have another "
                f"size: {', '.join(missing[:20])}. GET /v1/uploads/{upload.id} gives their URLs.",
                status=409,
            )
        etags = [received[part] for part in upload.parts]
        objects.finish_multipart(upload.key, upload.multipart_id, etags)
    except (Refusal, Outage):
        # An earlier or concurrent request may have completed the upload already.
        if objects.find(S3Uri(objects.bucket, upload.key)) is None:
            raise
