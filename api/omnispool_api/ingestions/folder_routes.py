"""An owner's own space in the service's bucket, through which a local folder is ingested."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from omnispool.schemas.ingestions import FolderFile
from omnispool.storage.uris import S3Uri, check_s3_source, folders_prefix
from omnispool_api.auth import Caller
from omnispool_api.http.bodies import body_chunks, declared_length
from omnispool_api.http.request_schemas import FILE, request_body
from omnispool_api.http.threads import each_from_storage, from_storage
from omnispool_api.http.uploads import Upload, upload_too_large
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/folders/{name}", tags=["folders"])

Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")]
RelativePath = Annotated[str, Query(min_length=1, description="Within the folder, with slashes.")]


def _key(services: Services, owner: str, name: str, path: str) -> str:
    key = f"{folders_prefix(owner)}{name}/{path}"
    check_s3_source(services.objects.uri(key), services.settings, "path", owner=owner)
    return key


@router.put(
    "", status_code=204, openapi_extra=request_body({"application/octet-stream": {"schema": FILE}})
)
async def put_folder_file(
    services: AppServices, key: Caller, request: Request, name: Name, path: RelativePath
) -> None:
    """Store one file. The body is its bytes."""
    limit = services.settings.max_upload_bytes
    target = _key(services, key.owner, name, path)
    if declared_length(request) > limit:
        raise upload_too_large(limit)
    upload = Upload(services.uploads, key.owner, target, path)
    try:
        with services.uploads.reserve_buffers(key.owner, declared_length(request)):
            async for chunk in body_chunks(request, services.settings):
                if upload.size + len(chunk) > limit:
                    raise upload_too_large(limit)
                await upload.write(chunk)
            await upload.finish()
    except Exception:
        await upload.discard()
        raise


@router.get("", response_class=Response, responses={200: {"content": {"application/x-ndjson": {}}}})
async def list_folder(services: AppServices, key: Caller, name: Name) -> Response:
    """List the files as JSON Lines. The header `Folder-Uri` is the `source` to ingest them by."""
    await services.require_storage()
    prefix = _key(services, key.owner, name, "")

    def lines() -> Iterator[str]:
        for entry in services.objects.list_own(prefix):
            path = entry.key.removeprefix(prefix)
            yield (
                FolderFile(path=path, size=entry.size, stored_at=entry.written_at).model_dump_json()
                + "\n"
            )

    headers = {"Folder-Uri": str(S3Uri(services.objects.bucket, prefix))}
    return StreamingResponse(
        each_from_storage(lines()), media_type="application/x-ndjson", headers=headers
    )


@router.delete("", status_code=204)
async def delete_from_folder(
    services: AppServices, key: Caller, name: Name, path: str = ""
) -> None:
    """Remove one file, or without `path` the whole folder."""
    target = _key(services, key.owner, name, path)
    if path:
        await from_storage(services.objects.erase, [target])
    else:
        await from_storage(services.objects.erase, prefixes=[target])
