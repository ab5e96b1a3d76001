"""Stopping the API so that every request gets an answer that its client can act on."""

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
    """Tells the application that it is to stop, which uvicorn does only after the last request."""

    def __init__(self, config: uvicorn.Config, begin_to_stop: Callable[[], None]) -> None:
        super().__init__(config)
        self._begin_to_stop = begin_to_stop

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stops listening, and gives open requests their time."""
        self._begin_to_stop()
        await super().shutdown(sockets)


class OpenRequests(set[asyncio.Task[object]]):
    """Holds the task of each request that is being answered."""

    async def until_all_are_answered(self) -> None:
        """Gives those that have been cut short a moment to say so."""
        if self:
            await asyncio.wait(self, timeout=_LAST_ANSWERS_SECONDS)


class AnswerWhenCutShort:
    """Answers 503 when the time to drain has run out, where uvicorn would answer 500."""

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
