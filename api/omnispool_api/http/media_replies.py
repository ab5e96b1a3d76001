"""Serves an S3 object through the API, with the Range requests that media players use."""

import re
from collections.abc import Iterator

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from omnispool.errors import Outage, PermanentFault, Refusal, TransientFault
from omnispool.storage.failures import StoreUnavailable
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import S3Uri
from omnispool_api.http.threads import each_from_storage, from_storage

_CHUNK_BYTES = 1024 * 1024


def _byte_range(header: str, size: int) -> range | None:
    asked = re.fullmatch(r"bytes=(\d{0,18})-(\d{0,18})", header)
    if asked is None or not any(asked.groups()):
        return None
    if not asked[1]:
        return range(max(0, size - int(asked[2])), size)
    return range(int(asked[1]), min(size, int(asked[2] or size) + 1))


async def media_reply(
    objects: ObjectStore, request: Request, uri: S3Uri, content_type: str
) -> Response:
    """Streams the object, or the part of it that the request's Range header asks for."""
    try:
        head = await from_storage(objects.head, uri)
    except StoreUnavailable as fault:
        raise Outage(fault.message) from None
    except (PermanentFault, TransientFault) as fault:
        raise Refusal(fault.code, fault.message, status=404) from None
    etag, size = head.etag, head.size
    headers = {
        "Accept-Ranges": "bytes",
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    part = _byte_range(request.headers.get("Range", ""), size)
    if part is not None:
        if not part:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    wanted = part or range(size)

    def chunks() -> Iterator[bytes]:
        for offset in wanted[::_CHUNK_BYTES]:
            yield objects.read(uri, offset, min(_CHUNK_BYTES, wanted.stop - offset), etag).data

    headers["Content-Length"] = str(len(wanted))
    return StreamingResponse(
        each_from_storage(chunks()), 206 if part else 200, headers, content_type
    )
