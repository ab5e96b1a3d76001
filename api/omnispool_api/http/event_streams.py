"""Replies that stream server-sent events."""

import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from fastapi import Response
from sse_starlette import EventSourceResponse, ServerSentEvent

from omnispool.errors import Outage, Refusal

# Proxies commonly close a connection after 30 or 60 s of silence.
_KEEP_ALIVE_SECONDS = 10
# A client that reads nothing for this long is disconnected. It can resume the stream later.
_SEND_SECONDS = 60
# When the API shuts down, a stream has this long to send its last event.
_SHUTDOWN_GRACE_SECONDS = 2


def encode_event(data: str, name: str | None = None, event_id: int | None = None) -> bytes:
    written_id = None if event_id is None else str(event_id)
    return ServerSentEvent(data, event=name, id=written_id, sep="\n").encode()


def event_stream(
    chunks: AsyncGenerator[bytes], headers: Mapping[str, str] | None = None
) -> Response:
    """Streams encoded events. A Refusal or Outage ends the stream with an `error` event."""

    async def content() -> AsyncGenerator[bytes]:
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    if chunk:
                        yield chunk
        except (Refusal, Outage) as cause:
            param = cause.param if isinstance(cause, Refusal) else None
            error = {"code": cause.code, "message": cause.message, "param": param}
            yield encode_event(json.dumps({"error": error}), "error")

    # `no-transform` stops proxies from compressing the stream, which would delay its events.
    headers = {"Cache-Control": "no-store, no-transform", **(headers or {})}
    return EventSourceResponse(
        content(),
        headers=headers,
        ping=_KEEP_ALIVE_SECONDS,
        sep="\n",
        send_timeout=_SEND_SECONDS,
        shutdown_grace_period=_SHUTDOWN_GRACE_SECONDS,
    )
