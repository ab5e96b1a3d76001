"""Serving results so that readers of a large one do not slow down other requests.

Each format of a result is rendered once, in a limited process if it is large, and then cached.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from typing import Any

from anyio.to_thread import run_sync
from cachetools import LRUCache
from fastapi import Response
from fastapi.responses import StreamingResponse

from omnispool.formats.options import RenderOptions
from omnispool.formats.table import render_in_limited_process, render_stored
from omnispool.runtime.budgets import Budget
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.requests import SubtitleOptions
from omnispool.schemas.results import Result
from omnispool.store.database import Database
from omnispool.store.jobs.corrections import load_version
from omnispool.store.jobs.results import load_small_result
from omnispool_api.http.threads import from_database

_CACHE_BYTES = 128 * 1024**2
_ENTRY_OVERHEAD_BYTES = 1024
_CHUNK_BYTES = 256 * 1024
# Large replies share this total sending rate, so that they leave the event loop mostly free.
_BYTES_A_SECOND = 50 * 1000**2

# A renderer takes a result's JSON and any further arguments, and returns the bytes to send.
Renderer = Callable[..., bytes]


def _render_outline(result_json: str, with_text: bool) -> bytes:
    left_out: dict[str, Any] = {"segments": [], "turns": None}
    if not with_text:
        left_out["text"] = ""
    result = Result.model_validate_json(result_json)
    return result.model_copy(update=left_out).model_dump_json().encode()


def _render_keyframes(result_json: str) -> bytes:
    return json.dumps(
        [shot["keyframe"] for shot in json.loads(result_json).get("shots", [])]
    ).encode()


class Results:
    """Renders and sends results. It checks no rights: pass only jobs that the caller may see."""

    def __init__(self, database: Database, limited_processes: Budget) -> None:
        self._database, self._limited_processes = database, limited_processes
        # Cache keys include the latest version: a correction can also redact older versions.
        self._cache: LRUCache[Hashable, bytes] = LRUCache(_CACHE_BYTES, _size_in_cache)
        self._rendering: dict[Hashable, asyncio.Task[bytes]] = {}
        self._sending = Budget(1)
        self._next_chunk_at = 0.0

    async def file(
        self,
        job: JobSummary,
        file_format: str,
        subtitles: SubtitleOptions | None = None,
        version: int | None = None,
    ) -> bytes:
        options = RenderOptions(subtitles=subtitles or SubtitleOptions(), recording=job.label)
        arguments = file_format, options.model_dump_json()
        return await self.rendered(job, render_stored, *arguments, version=version)

    async def outline(self, job: JobSummary) -> Result | None:
        """Returns the result without its transcript, or None unless the job has succeeded."""
        if job.status != "succeeded":
            return None
        outline = await self.rendered(job, _render_outline, job.task == "ask")
        return Result.model_validate_json(outline)

    async def keyframes(self, job: JobSummary) -> list[str | None]:
        """Returns the S3 URI of each shot's keyframe, for a job that has succeeded."""
        return list(json.loads(await self.rendered(job, _render_keyframes)))

    async def rendered(
        self, job: JobSummary, renderer: Renderer, *arguments: Hashable, version: int | None = None
    ) -> bytes:
        """Returns the renderer's output. Concurrent callers share one rendering."""
        key = (job.id, job.result_version, version, renderer, arguments)
        if key in self._cache:
            return self._cache[key]
        if key not in self._rendering:
            rendering = self._render(job, version or job.result_version, renderer, arguments)
            self._rendering[key] = asyncio.create_task(rendering)
            self._rendering[key].add_done_callback(lambda _: self._rendering.pop(key))
        # Shield the task, because other readers may be waiting for it too.
        content = await asyncio.shield(self._rendering[key])
        if _size_in_cache(content) <= _CACHE_BYTES:
            self._cache[key] = content
        return content

    async def job_reply(
        self, job: JobSummary, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> Response:
        """Returns the job as JSON. The cached result is spliced in, to avoid parsing it."""
        result = await self.file(job, "json") if job.status == "succeeded" else b"null"
        opening = job.model_dump_json().removesuffix("}") + ',"result":'
        parts = [opening.encode(), result, b"}"]
        return self.reply(job, parts, "application/json", headers, status)

    def reply(
        self,
        job: JobSummary,
        parts: list[bytes],
        media_type: str,
        headers: Mapping[str, str] | None = None,
        status: int = 200,
    ) -> Response:
        """Returns a response with these bytes, which is throttled if it is large."""
        size = sum(map(len, parts))
        if size <= _CHUNK_BYTES:
            return Response(b"".join(parts), status, headers, media_type)
        headers = {**(headers or {}), "content-length": str(size)}
        return StreamingResponse(self._paced(job.owner, parts), status, headers, media_type)

    async def pace(self, owner: str, size_bytes: int) -> None:
        """Waits until the owner may send this many bytes. Owners share the rate in turn."""
        # The lock is released before the bytes are sent, so a slow client delays no other.
        with await self._sending.take(owner):
            await asyncio.sleep(self._next_chunk_at - time.monotonic())
            self._next_chunk_at = time.monotonic() + size_bytes / _BYTES_A_SECOND

    async def _render(
        self, job: JobSummary, version: int, renderer: Renderer, arguments: tuple[Hashable, ...]
    ) -> bytes:
        result_json = await from_database(load_small_result, self._database, job.id, version)
        if result_json is not None:
            return await run_sync(renderer, result_json, *arguments)
        with await self._limited_processes.take(job.owner):
            result_json = await from_database(load_version, self._database, job.id, version)
            return await run_sync(render_in_limited_process, renderer, result_json, *arguments)

    async def _paced(self, owner: str, parts: list[bytes]) -> AsyncIterator[memoryview]:
        for part in parts:
            for start in range(0, len(part), _CHUNK_BYTES):
                chunk = memoryview(part)[start : start + _CHUNK_BYTES]
                await self.pace(owner, len(chunk))
                yield chunk


def _size_in_cache(content: bytes) -> int:
    return len(content) + _ENTRY_OVERHEAD_BYTES
