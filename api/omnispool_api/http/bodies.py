"""Reads request bodies, within the limits on size and transfer rate."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import Request

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import parse_json
from omnispool.net.transfers import TransferStalled, at_least_rate
from omnispool.settings import Settings
from omnispool_api.services import Services


def body_too_large(limit: int, setting: str = "MAX_BODY_BYTES") -> Refusal:
    """Returns the refusal for a body over `limit`, naming the setting that raises the limit."""
    return Refusal(
        Code.REQUEST_TOO_LARGE,
        f"This request may hold {limit} bytes, besides any `file` parts (OMNISPOOL_{setting}). "
        "Upload large media by itself, or give its URI.",
        status=413,
    )


def declared_length(request: Request) -> int:
    """Returns the request's Content-Length, or 0 if it has none."""
    value = request.headers.get("Content-Length", "")
    return int(value) if value.isdecimal() else 0


def media_type(request: Request) -> str:
    """Returns the request's Content-Type without its parameters."""
    return request.headers.get("Content-Type", "").partition(";")[0].strip().lower()


async def body_chunks(request: Request, settings: Settings) -> AsyncIterator[bytes]:
    """Yields a request's body, and refuses it if it arrives too slowly.

    Every route reads its body through this function, so that no client can hold a request open
    forever.
    """
    try:
        async for chunk in at_least_rate(request.stream(), settings):
            yield chunk
    except TransferStalled as stall:
        raise Refusal(Code.REQUEST_TIMEOUT, f"The client {stall}.", status=408) from None


async def read_body(
    request: Request, settings: Settings, limit: int, setting: str = "MAX_BODY_BYTES"
) -> bytes:
    """Returns the whole body, or refuses it once it passes `limit` bytes."""
    if declared_length(request) > limit:
        raise body_too_large(limit, setting)
    body = bytearray()
    async for chunk in body_chunks(request, settings):
        body += chunk
        if len(body) > limit:
            raise body_too_large(limit, setting)
    return bytes(body)


async def read_json(request: Request, services: Services, owner: str) -> Any:
    """Returns the body parsed as JSON. It counts against the owner's share of upload buffers."""
    kind = media_type(request)
    # `curl -d` labels JSON as a form unless told otherwise.
    if not kind.endswith("json") and kind not in ("", "application/x-www-form-urlencoded"):
        raise Refusal(
            Code.UNSUPPORTED_MEDIA_TYPE,
            f"Send application/json, not {kind[:100]}. Upload a file as multipart/form-data, "
            "as `curl -F file=@talk.mp3` does.",
            status=415,
        )
    settings = services.settings
    with services.uploads.reserve_buffers(owner, declared_length(request)):
        return parse_json(await read_body(request, settings, settings.max_body_bytes))
