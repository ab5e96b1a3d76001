"""The Python client for asyncio.

`AsyncClient` runs the code of the blocking `Client` under greenback, a library that lets
synchronous code await on the running event loop. The two clients therefore cannot differ, no thread
is used, and cancelling a call ends its request.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import httpx
from greenback import await_, with_portal_run_sync

from omnispool.client.api_client import Client
from omnispool.client.transport import Transport

P = ParamSpec("P")
T = TypeVar("T")

_END: Any = object()


class _RequestBody(httpx.AsyncByteStream):
    def __init__(self, request: httpx.Request) -> None:
        self._chunks = cast(httpx.SyncByteStream, request.stream)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._chunks:
            yield chunk


class _ReplyBody(httpx.SyncByteStream):
    def __init__(self, reply: httpx.Response) -> None:
        self._reply = reply

    def __iter__(self) -> Iterator[bytes]:
        chunks = self._reply.aiter_raw()
        while (chunk := await_(anext(chunks, None))) is not None:
            yield chunk

    def close(self) -> None:
        await_(self._reply.aclose())


class _EventLoopTransport(httpx.BaseTransport):
    """Lets a blocking httpx client send its requests through an async one, on the event loop."""

    def __init__(self) -> None:
        # Open connections are not limited, since each job that is waited for holds one.
        self._http = httpx.AsyncClient(limits=httpx.Limits(max_keepalive_connections=20))

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        sent = httpx.Request(
            request.method,
            request.url,
            headers=request.headers,
            stream=_RequestBody(request),
            extensions=request.extensions,
        )
        reply = await_(self._http.send(sent, stream=True))
        return httpx.Response(reply.status_code, headers=reply.headers, stream=_ReplyBody(reply))

    def close(self) -> None:
        await_(self._http.aclose())


class _AwaitingTransport(Transport):
    def __init__(self, url: str, api_key: str, retries: int) -> None:
        super().__init__(url, api_key, retries, _EventLoopTransport())

    def sleep(self, seconds: float) -> None:
        await_(asyncio.sleep(seconds))


class _AwaitingClient(Client):
    _transport = _AwaitingTransport


def _awaited(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await with_portal_run_sync(partial(method, self._client, *args, **kwargs))

    return call


def _iterated(
    method: Callable[Concatenate[Client, P], Iterator[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    @wraps(method)
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        items: Any = method(self._client, *args, **kwargs)
        try:
            while (item := await with_portal_run_sync(partial(next, items, _END))) is not _END:
                yield item
        finally:
            await with_portal_run_sync(items.close)

    return call


class AsyncClient:
    """Has the methods of `Client`, to be awaited. Use `async for` with those that yield."""

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retries: int = 5
    ) -> None:
        self._client = _AwaitingClient(url, api_key, retries=retries)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    close = _awaited(Client.close)

    submit = _awaited(Client.submit)
    get = _awaited(Client.get)
    wait = _awaited(Client.wait)
    stream = _iterated(Client.stream)
    jobs = _iterated(Client.jobs)
    search = _iterated(Client.search)
    result_file = _awaited(Client.result_file)
    correct = _awaited(Client.correct)
    enrol = _awaited(Client.enrol)
    enrol_speaker = _awaited(Client.enrol_speaker)
    voices = _awaited(Client.voices)
    delete_voice = _awaited(Client.delete_voice)
    keyframe = _awaited(Client.keyframe)
    embed = _awaited(Client.embed)
    redacted_audio = _iterated(Client.redacted_audio)
    result = _awaited(Client.result)
    events = _awaited(Client.events)
    cancel = _awaited(Client.cancel)
    retry = _awaited(Client.retry)
    delete = _awaited(Client.delete)

    ingest = _awaited(Client.ingest)
    ingestion = _awaited(Client.ingestion)
    ingestions = _iterated(Client.ingestions)
    wait_for_ingestion = _awaited(Client.wait_for_ingestion)
    pause = _awaited(Client.pause)
    resume = _awaited(Client.resume)
    cancel_ingestion = _awaited(Client.cancel_ingestion)
    retry_ingestion = _awaited(Client.retry_ingestion)
    delete_ingestion = _awaited(Client.delete_ingestion)
    post_events = _awaited(Client.post_events)
    outcomes = _iterated(Client.outcomes)
    export = _iterated(Client.export)
    folders = _iterated(Client.folders)
    list_folder = _awaited(Client.list_folder)
    put_folder_file = _awaited(Client.put_folder_file)
    delete_folder_file = _awaited(Client.delete_folder_file)
    delete_folder = _awaited(Client.delete_folder)

    upload = _awaited(Client.upload)
    start_upload = _awaited(Client.start_upload)
    get_upload = _awaited(Client.get_upload)
    complete_upload = _awaited(Client.complete_upload)
    delete_upload = _awaited(Client.delete_upload)

    chat = _awaited(Client.chat)
    create_file = _awaited(Client.create_file)
    file = _awaited(Client.file)
    files = _iterated(Client.files)
    file_content = _iterated(Client.file_content)
    delete_file = _awaited(Client.delete_file)
    create_batch = _awaited(Client.create_batch)
    batch = _awaited(Client.batch)
    batches = _iterated(Client.batches)
    wait_for_batch = _awaited(Client.wait_for_batch)
    cancel_batch = _awaited(Client.cancel_batch)
    delete_batch = _awaited(Client.delete_batch)

    models = _awaited(Client.models)
    model = _awaited(Client.model)
    create_key = _awaited(Client.create_key)
    keys = _iterated(Client.keys)
    update_key = _awaited(Client.update_key)
    revoke_key = _awaited(Client.revoke_key)
    owner = _awaited(Client.owner)
    delete_owner = _awaited(Client.delete_owner)
    usage = _awaited(Client.usage)
