"""Making the job for an OpenAI chat or response, and erasing it afterwards for `store: false`."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from anyio.to_thread import run_sync
from fastapi import Request

from omnispool.errors import Outage, Refusal
from omnispool.ids import new_id
from omnispool.openai.calls import Call, inputs_of
from omnispool.openai.chats import parse_large_json
from omnispool.schemas.jobs import JobSummary
from omnispool.settings import Settings
from omnispool.store.erasure.jobs import erase_jobs
from omnispool.store.expiry import IS_ENDED_CHAT
from omnispool.store.keys import ApiKey
from omnispool_api.http.bodies import declared_length, read_body
from omnispool_api.http.threads import from_database
from omnispool_api.jobs.submission import enqueue, request_digest
from omnispool_api.openai import waiting
from omnispool_api.openai.earlier_turns import with_earlier_turns
from omnispool_api.services import Services

ReadCall = Callable[[Any, Settings], Call]


async def submit_chat(
    services: Services,
    key: ApiKey,
    request: Request,
    read_call: ReadCall,
    idempotency_key: str | None,
    retries: str,
) -> tuple[JobSummary, Call]:
    """Creates the job. The returned call omits its media, to free memory during the wait."""
    await services.require_storage()
    settings, objects, job_id = services.settings, services.objects, new_id("job")
    length = min(declared_length(request) or settings.max_chat_bytes, settings.max_chat_bytes)
    with services.uploads.reserve_buffers(key.owner, length, is_kept=True):
        body = await read_body(request, settings, settings.max_chat_bytes, "MAX_CHAT_BYTES")
        call, digest = await run_sync(_read, body, read_call, settings)
        if call.stream:
            services.streams.check_room(key)
        if call.follows_job:
            call = await with_earlier_turns(services, key, call, call.follows_job)
        inputs, uploads = inputs_of(call, job_id, settings, key.owner, key.rights)
        spec = await services.admit(call.options, inputs, key)
        await services.require_deployed(spec)
        spec.token_stream = "once" if call.stream else None
        call_s3 = partial(services.uploads.call_s3, key.owner)
        for target, content in uploads.items():
            if isinstance(content, bytes):
                await call_s3(objects.put, target, content, "application/octet-stream")
            else:
                await call_s3(objects.copy, content, target)

        async def discard() -> None:
            with suppress(Outage):  # the scheduler deletes uploads that have no job
                await call_s3(objects.delete, uploads)

        idempotency = waiting.idempotency_for(digest, idempotency_key, retries)
        job = await enqueue(
            services, key, job_id, spec, discard, idempotency, is_ephemeral=call.is_ephemeral
        )
    await waiting.rerun_if_needed(services, key, job)
    return job, replace(call, media=[])


def _read(body: bytes, read_call: ReadCall, settings: Settings) -> tuple[Call, str]:
    digest = request_digest("chat", hashlib.sha256(body).hexdigest())
    return read_call(parse_large_json(body), settings), digest


async def wait_for_answer(
    services: Services, key: ApiKey, request: Request, job: JobSummary, call: Call, param: str
) -> tuple[JobSummary, dict[str, str]]:
    """Returns the job once it has succeeded, with the reply's headers."""
    try:
        return await waiting.until_succeeded(services, key, request, job, param)
    except Refusal:
        await erase_if_ephemeral(services, job, call)
        raise


async def erase_if_ephemeral(
    services: Services, job: JobSummary, call: Call, request: Request | None = None
) -> None:
    """Erases the ended job of a call with `store: false`, unless its client has gone and may retry.

    The scheduler deletes the job's S3 objects, and later erases any such job that is missed here.
    """
    if call.is_ephemeral and not (request and await request.is_disconnected()):
        with suppress(Outage):
            await from_database(erase_jobs, services.database, [job.id], IS_ENDED_CHAT)
