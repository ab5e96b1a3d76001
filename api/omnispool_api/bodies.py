"""Reading small request bodies, within the size limit."""

from typing import Any

from fastapi import Request

from omnispool.errors import Code, Refusal
from omnispool.validation import parse_json


def body_too_large(limit: int) -> Refusal:
    return Refusal(
        Code.REQUEST_TOO_LARGE,
        f"A request may hold {limit} bytes besides its files (OMNISPOOL_MAX_BODY_BYTES). "
        "Send media as a multipart `file` part or by its URI.",
        status=413,
    )


def declared_length(request: Request) -> int:
    value = request.headers.get("Content-Length", "")
    return int(value) if value.isdecimal() else 0


def media_type(request: Request) -> str:
    return request.headers.get("Content-Type", "").partition(";")[0].strip().lower()


async def read_body(request: Request, limit: int) -> bytes:
    if declared_length(request) > limit:
        raise body_too_large(limit)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise body_too_large(limit)
    return bytes(body)


async def read_json(request: Request, limit: int) -> Any:
    kind = media_type(request)
    # `curl -d` labels JSON as a form unless told otherwise.
    if not kind.endswith("json") and kind not in ("", "application/x-www-form-urlencoded"):
        raise Refusal(
            Code.UNSUPPORTED_MEDIA_TYPE,
            f"Send application/json, not {kind[:100]}. Upload a file as multipart/form-data, "
            "as `curl -F file=@talk.mp3` does.",
            status=415,
        )
    return parse_json(await read_body(request, limit))
