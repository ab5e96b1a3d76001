"""Remote calls in both directions between the worker's main process and a job process."""

import asyncio
import itertools
import socket
from typing import Any

import structlog

from omnispool.errors import Code, OmnispoolError, TransientFault
from omnispool_worker.engine.interface import EngineDied
from omnispool_worker.job_processes.transport import Transport
from omnispool_worker.metrics import stage_of

log = structlog.get_logger()


class ChannelClosed(Exception):
    """The process at the other end of the channel has gone."""


def internal_fault(error: Exception) -> TransientFault:
    """Logs an unexpected error, and returns the fault to record on its job."""
    log.error("unexpected error", stage=stage_of(error), exc_info=error)
    message = f"A fault in omnispool ({type(error).__name__}); the worker's log has it."
    return TransientFault(Code.INTERNAL_ERROR, message)


class Channel:
    """One end of a connection. The other end calls the methods of `service` by name."""

    def __init__(self, connection: socket.socket, service: object) -> None:
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._service = service
        self._numbers = itertools.count()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}
        self._transport = Transport(connection, self._on_message, self._on_close)

    async def call(self, method: str, *arguments: Any) -> Any:
        """Awaits an async method of the other end. Cancelling the call cancels it there too."""
        if self.closed.done():
            raise ChannelClosed
        number = next(self._numbers)
        self._transport.send(("call", number, (method, arguments)))
        self._awaited[number] = answer = asyncio.get_running_loop().create_future()
        try:
            return await answer
        finally:
            if self._awaited.pop(number, None):
                self._transport.send(("cancel", number, None))

    def tell(self, method: str, *arguments: Any) -> None:
        """Calls a synchronous method of the other end, without waiting for it."""
        self._transport.send(("tell", None, (method, arguments)))

    def close(self) -> None:
        """Closes the connection, which ends the pending calls on both sides."""
        self._transport.close()

    def _on_message(self, message: tuple[str, int, Any]) -> None:
        kind, number, content = message
        if kind == "tell":
            getattr(self._service, content[0])(*content[1])
        elif kind == "call":
            self._answering[number] = task = asyncio.create_task(self._answer(number, *content))
            task.add_done_callback(lambda _: self._answering.pop(number))
        elif kind == "cancel":
            if number in self._answering:
                self._answering[number].cancel()
        else:
            answer = self._awaited.pop(number, None)
            if answer and not answer.done():
                (answer.set_result if kind == "return" else answer.set_exception)(content)

    async def _answer(self, number: int, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            value = await getattr(self._service, method)(*arguments)
            self._transport.send(("return", number, value))
        except (OmnispoolError, EngineDied, ChannelClosed) as error:
            self._transport.send(("raise", number, error))
        except Exception as error:
            self._transport.send(("raise", number, internal_fault(error)))

    def _on_close(self) -> None:
        self.closed.set_result(None)
        for task in self._answering.values():
            task.cancel()
        while self._awaited:
            _, answer = self._awaited.popitem()
            if not answer.done():
                answer.set_exception(ChannelClosed())
