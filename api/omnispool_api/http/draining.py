"""Shuts the API down gracefully. An interrupted request gets a 503, so its client can retry."""

import asyncio
import socket
from collections.abc import Callable

import uvicorn
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from omnispool.errors import Outage
from omnispool_api.http.errors import error_reply

RESTARTING = "The API is restarting."

_LAST_ANSWERS_SECONDS = 2


class DrainingServer(uvicorn.Server):
    """A uvicorn server that tells the application as soon as shutdown begins.

    The usual lifespan event comes only after the last request has ended, which is too late to end
    long polls and streams.
    """

    def __init__(self, config: uvicorn.Config, begin_to_stop: Callable[[], None]) -> None:
        super().__init__(config)
        self._begin_to_stop = begin_to_stop

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._begin_to_stop()
        await super().shutdown(sockets)


class OpenRequests(set[asyncio.Task[object]]):
    """The asyncio tasks of the requests that are in progress."""

    async def until_all_are_answered(self) -> None:
        """Waits briefly for cancelled requests to send their 503."""
        if self:
            await asyncio.wait(self, timeout=_LAST_ANSWERS_SECONDS)


class AnswerWhenCutShort:
    """Middleware that answers 503, not uvicorn's 500, to a request that shutdown cancels."""

    def __init__(self, app: ASGIApp, requests: OpenRequests) -> None:
        self._app, self._requests = app, requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        task, answered = asyncio.current_task(), False
        if scope["type"] != "http" or task is None:
            return await self._app(scope, receive, send)

        async def noting(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        self._requests.add(task)
        task.add_done_callback(self._requests.discard)
        try:
            await self._app(scope, receive, noting)
        except asyncio.CancelledError:
            if answered:
                raise
            task.uncancel()
            reply = await error_reply(Request(scope), Outage(RESTARTING))
            await reply(scope, receive, send)
        return None
