"""POST /v1/chat/completions. Each request creates an ordinary job and waits for its result."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import partial

from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Request, Response

from omnispool.errors import Outage, Refusal
from omnispool.ids import new_id
from omnispool.openai.calls import Call, inputs_of
from omnispool.openai.chats import parse_large_json, read_chat, render_completion
from omnispool.schemas.chats import ChatRequest
from omnispool.schemas.jobs import JobSummary
from omnispool.settings import Settings
from omnispool.store.erasure.jobs import erase_jobs
from omnispool.store.expiry import IS_ENDED_CHAT
from omnispool.store.keys import ApiKey
from omnispool_api.auth import Caller
from omnispool_api.http.bodies import declared_length, read_body
from omnispool_api.http.event_streams import event_stream
from omnispool_api.http.parameters import IdempotencyKey
from omnispool_api.http.request_schemas import json_body
from omnispool_api.http.threads import from_database
from omnispool_api.jobs.submission import enqueue, request_digest
from omnispool_api.openai import waiting
from omnispool_api.openai.streaming import completion_chunks
from omnispool_api.services import AppServices, Services

router = APIRouter(tags=["OpenAI"], dependencies=[Depends(waiting.with_openais_statuses)])


@router.post("/v1/chat/completions", openapi_extra=json_body(ChatRequest))
async def create_chat_completion(
    services: AppServices,
    key: Caller,
    request: Request,
    idempotency_key: IdempotencyKey = None,
    retries: waiting.Retries = "0",
) -> Response:
    """Answer the last of these messages. The call waits while its model has no worker."""
    await services.require_storage()
    limit = services.settings.max_chat_bytes
    length = min(declared_length(request) or limit, limit)
    with services.uploads.reserve_buffers(key.owner, length, is_kept=True):
        job, call = await _submit(services, key, request, idempotency_key, retries)
    erase_if_ephemeral = partial(_erase_if_ephemeral, services, job, call)
    if call.stream:
        chunks = completion_chunks(services, key, job, call.streams_usage, erase_if_ephemeral)
        return event_stream(chunks, waiting.headers_for(job))
    try:
        job, headers = await waiting.until_succeeded(services, key, request, job, "messages")
    except Refusal:
        await erase_if_ephemeral()
        raise
    reply = await services.results.rendered(job, render_completion, job.id)
    # If the client has gone, keep the job, so that its retry gets the same answer.
    if not await request.is_disconnected():
        await erase_if_ephemeral()
    return services.results.reply(job, [reply], "application/json", headers)


async def _erase_if_ephemeral(services: Services, job: JobSummary, call: Call) -> None:
    """Erases the ended job of a chat that was sent with `store: false`.

    The scheduler deletes the job's S3 objects, and later erases any such job that is missed here.
    """
    if call.is_ephemeral:
        with suppress(Outage):
            await from_database(erase_jobs, services.database, [job.id], IS_ENDED_CHAT)


async def _submit(
    services: Services, key: ApiKey, request: Request, idempotency_key: str | None, retries: str
) -> tuple[JobSummary, Call]:
    """Creates the chat's job. The returned call has no media, to free that memory for the wait."""
    settings, objects, job_id = services.settings, services.objects, new_id("job")
    body = await read_body(request, settings, settings.max_chat_bytes, "MAX_CHAT_BYTES")
    call, digest = await run_sync(_read, body, settings)
    if call.stream:
        services.streams.check_room(key)
    inputs, uploads = inputs_of(call, job_id, settings, key.owner, key.rights)
    spec = await services.admit(call.options, inputs, key)
    for target, content in uploads.items():
        kind = "application/octet-stream"
        await services.uploads.call_s3(key.owner, objects.put, target, content, kind)

    async def discard() -> None:
        with suppress(Outage):  # the scheduler deletes uploads that have no job
            await services.uploads.call_s3(key.owner, objects.delete, uploads)

    idempotency = waiting.idempotency_for(digest, idempotency_key, retries)
    job = await enqueue(
        services, key, job_id, spec, discard, idempotency, is_ephemeral=call.is_ephemeral
    )
    await waiting.rerun_if_needed(services, key, job)
    return job, replace(call, media=[])


def _read(body: bytes, settings: Settings) -> tuple[Call, str]:
    digest = request_digest("chat", hashlib.sha256(body).hexdigest())
    return read_chat(parse_large_json(body), settings), digest
