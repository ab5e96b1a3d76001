"""Writes the streamed tokens (drafts) of all of a job process's answers to Postgres in batches."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from omnispool.errors import Outage
from omnispool.store.database import Database
from omnispool.store.jobs.drafts import Addition, add_to_drafts
from omnispool.store.jobs.leases import Lease

# The pause after a write grows with the rows written, to cap the load that streams put on Postgres.
_LEAST_PAUSE_SECONDS, _ROWS_A_SECOND = 0.02, 1000


class DraftWriter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: defaultdict[Lease, Addition] = defaultdict(Addition)
        self._writing: asyncio.Task[None] | None = None

    def add(self, lease: Lease, addition: Addition) -> None:
        unwritten = self._unwritten[lease]
        unwritten.pieces += addition.pieces
        unwritten.prompt_tokens = addition.prompt_tokens
        unwritten.completion_tokens += addition.completion_tokens
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())

    async def _write_all(self) -> None:
        while self._unwritten:
            additions, self._unwritten = self._unwritten, defaultdict(Addition)
            # If this write fails, streaming clients get the missing text from the final result.
            with suppress(Outage):
                await asyncio.to_thread(add_to_drafts, self._database, additions)
            await asyncio.sleep(max(_LEAST_PAUSE_SECONDS, len(additions) / _ROWS_A_SECOND))
