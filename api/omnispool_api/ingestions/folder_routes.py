"""The routes under /v1/folders, which upload a local folder to S3 so that it can be ingested."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from omnispool.errors import Code, Refusal
from omnispool.schemas.ingestions import Folder, FolderFile, FolderPage
from omnispool.storage.uris import S3Uri, check_s3_source, folders_prefix
from omnispool.store.database import Database
from omnispool.store.direct_uploads import forget_uploads_under
from omnispool.store.keys import check_not_being_erased
from omnispool_api.auth import Caller, owner_to_show
from omnispool_api.http.bodies import body_chunks, declared_length
from omnispool_api.http.parameters import After, PageSize
from omnispool_api.http.request_schemas import FILE, request_body
from omnispool_api.http.threads import each_from_storage, from_database, from_storage
from omnispool_api.http.uploads import Upload, upload_too_large
from omnispool_api.services import AppServices, Services

router = APIRouter(prefix="/v1/folders", tags=["folders"])

Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")]
RelativePath = Annotated[str, Query(min_length=1, description="Within the folder, with slashes.")]


async def _folder_owner(
    key: Caller,
    # An empty owner is refused. It is probably an unset shell variable, and falling back on the
    # key's own owner would address the wrong folder.
    owner: Annotated[
        str | None, Query(min_length=1, description="For admins. Default: the key's own.")
    ] = None,
) -> str:
    return owner_to_show(key, owner or "") or key.owner


FolderOwner = Annotated[str, Depends(_folder_owner)]


def _key(services: Services, owner: str, name: str, path: str) -> str:
    key = f"{folders_prefix(owner)}{name}/{path}"
    check_s3_source(services.objects.uri(key), services.settings, "path", owner=owner)
    return key


@router.get("")
async def list_folders(
    services: AppServices, owner: FolderOwner, limit: PageSize = 1000, after: After = ""
) -> FolderPage:
    """List the owner's folders by name."""
    objects, prefix = services.objects, folders_prefix(owner)

    def first_names() -> list[str]:
        later = sorted(name for name in objects.list_folders(prefix) if name > after)
        # Some stores go on listing a folder whose last file has been deleted.
        with_files = (name for name in later if any(objects.list_own(f"{prefix}{name}/")))
        return list(islice(with_files, limit + 1))

    names = await services.uploads.call_s3(owner, first_names)
    data = [Folder(name=name, uri=objects.uri(f"{prefix}{name}/")) for name in names[:limit]]
    return FolderPage(
        data=data, has_more=len(names) > limit, last_id=data[-1].name if data else None
    )


@router.put(
    "/{name}",
    status_code=204,
    openapi_extra=request_body({"application/octet-stream": {"schema": FILE}}),
)
async def put_folder_file(
    services: AppServices, owner: FolderOwner, request: Request, name: Name, path: RelativePath
) -> None:
    """Store one file. The body is its bytes."""
    limit = services.settings.max_upload_bytes
    target = _key(services, owner, name, path)
    if declared_length(request) > limit:
        raise upload_too_large(limit)
    upload = Upload(services.uploads, owner, target, path)
    try:
        with services.uploads.reserve_buffers(owner, declared_length(request)):
            async for chunk in body_chunks(request, services.settings):
                if upload.size + len(chunk) > limit:
                    raise upload_too_large(limit)
                await upload.write(chunk)
            await upload.finish()
    except Exception:
        await upload.discard()
        raise
    try:
        await from_database(_check_owner_stays, services.database, owner)
    except Refusal:
        await upload.discard()
        raise


def _check_owner_stays(database: Database, owner: str) -> None:
    with database.transaction() as connection:
        check_not_being_erased(connection, owner)


@router.get(
    "/{name}", response_class=Response, responses={200: {"content": {"application/x-ndjson": {}}}}
)
async def list_folder(services: AppServices, owner: FolderOwner, name: Name) -> Response:
    """List the files as JSON Lines. The header `Folder-Uri` is the `source` to ingest them by."""
    await services.require_storage()
    prefix = _key(services, owner, name, "")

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


@router.delete("/{name}", status_code=204)
async def delete_from_folder(
    services: AppServices, owner: FolderOwner, request: Request, name: Name, path: str = ""
) -> None:
    """Remove one file, or without `path` the whole folder."""
    if request.query_params.get("path") == "":
        message = "`path` is empty. Name a file, or leave it out to remove the whole folder."
        raise Refusal(Code.INVALID_REQUEST, message, param="path")
    target = _key(services, owner, name, path)
    if path:
        await from_storage(services.objects.erase, [target])
    else:
        await from_storage(services.objects.erase, prefixes=[target])
    await from_database(
        forget_uploads_under, services.database, owner, target, whole_key=bool(path)
    )
