"""Limiting an API process's concurrent searches, and sharing them fairly between owners."""

import asyncio
from collections.abc import Callable

from starlette.requests import ClientDisconnect, Request

from omnispool.errors import Code, Refusal
from omnispool.runtime.budgets import Budget, Grant
from omnispool.schemas.search import SearchPage
from omnispool_api.http.threads import from_database

# At most this many searches run at once, and one owner may run at most two. More would be no
# faster, because of the GIL, and would take CPU time and database connections from other requests.
_SEARCHES_AT_ONCE = 3
_WAIT_SECONDS = 10
_RETRY_SECONDS = 5


class SearchTurns:
    """Runs a few searches at a time. The owner with the fewest running goes next."""

    def __init__(self) -> None:
        self._budget = Budget(_SEARCHES_AT_ONCE, keep_room=True)

    async def run(
        self, request: Request, owner: str, search: Callable[[Callable[[], bool]], SearchPage]
    ) -> SearchPage:
        """Calls `search` in a thread, passing it a function that says when to give up."""
        ended = asyncio.create_task(_until_the_client_leaves(request))
        try:
            with await self.take_turn(owner):
                if ended.done():
                    raise ClientDisconnect
                return await from_database(search, ended.done)
        finally:
            ended.cancel()  # this also tells the thread to give up, if it is still searching

    async def take_turn(self, owner: str) -> Grant:
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                return await self._budget.take(owner)
        except TimeoutError:
            message = (
                f"Too many searches are running: this one had no turn in {_WAIT_SECONDS} seconds."
                " Send fewer at once, or try again shortly."
            )
            raise Refusal(
                Code.RATE_LIMITED, message, status=429, retry_after=_RETRY_SECONDS
            ) from None


async def _until_the_client_leaves(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
