"""The blocking client, which joins the groups of calls into one class."""

import os
from collections.abc import Callable
from typing import Self

from omnispool.client.accounts import AccountCalls
from omnispool.client.batches import BatchCalls
from omnispool.client.ingestions import IngestionCalls
from omnispool.client.jobs import JobCalls
from omnispool.client.transport import Transport
from omnispool.client.uploads import UploadCalls
from omnispool.client.voices import VoiceCalls
from omnispool.errors import SetupError


class Client(JobCalls, IngestionCalls, UploadCalls, BatchCalls, AccountCalls, VoiceCalls):
    """Talks to the API. `url` and `api_key` default to OMNISPOOL_URL and OMNISPOOL_API_KEY.

    A request that meets a lost connection or a busy service is repeated up to `retries` times.
    Submissions carry an Idempotency-Key, so repeating one never makes a second job.
    """

    _transport: Callable[[str, str, int], Transport] = Transport

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retries: int = 5
    ) -> None:
        url = url or os.environ.get("OMNISPOOL_URL")
        api_key = api_key or os.environ.get("OMNISPOOL_API_KEY")
        if not url or not api_key:
            raise SetupError("Set OMNISPOOL_URL and OMNISPOOL_API_KEY, or pass url and api_key.")
        self._http = self._transport(url, api_key, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()
