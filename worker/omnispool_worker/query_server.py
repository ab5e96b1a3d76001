"""Embeds search queries as they arrive through Redis, ahead of the jobs' requests."""

import asyncio
import time
from functools import partial
from typing import NoReturn

import structlog

from omnispool.embeddings.queries import Query, QueryQueue, QueryVector
from omnispool.errors import OmnispoolError, Outage
from omnispool.settings import Settings
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import EngineDied
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.families.embedding import Embedding

log = structlog.get_logger()

_PAUSE_SECONDS = 0.5


class QueryServer:
    """Make it on the worker's event loop, and call `run` in a thread of its own."""

    def __init__(self, settings: Settings, model: str, host: EngineHost) -> None:
        self._queue, self._model, self._host = QueryQueue(settings), model, host
        self._loop = asyncio.get_running_loop()

    def run(self) -> NoReturn:
        while True:
            try:
                if not (self._host.ready and self._host.restarting_allowed):
                    time.sleep(_PAUSE_SECONDS)
                elif query := self._queue.take(self._model):
                    asyncio.run_coroutine_threadsafe(self._answer(query), self._loop)
            except Outage:
                time.sleep(_PAUSE_SECONDS)

    async def _answer(self, query: Query) -> None:
        engine = self._host.engine
        family = Embedding(engine.model)
        # The tenant with the fewest requests in the engine goes next. So an owner's searches count
        # as a separate tenant, and do not wait behind that owner's jobs.
        turn = RunningJob("query", "high", owner=f"searches of {query.owner}")
        try:
            prepare = partial(engine.preparer.prepare, family.of_text(query.text))
            vector = family.vector_of(await self._host.generate(prepare, turn))
            reply = QueryVector(weights=family.weights_name(self._model, vector), vector=vector)
            await asyncio.to_thread(self._queue.answer, query, reply)
        except (OmnispoolError, EngineDied) as error:
            log.warning("a search was not embedded", error=type(error).__name__)
