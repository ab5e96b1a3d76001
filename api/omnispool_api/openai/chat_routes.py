"""POST /v1/chat/completions. Each request creates an ordinary job and waits for its result."""

from fastapi import APIRouter, Depends, Request, Response

from omnispool.openai.chats import read_chat
from omnispool.openai.completions import render_completion
from omnispool.schemas.chats import ChatRequest
from omnispool_api.auth import Caller
from omnispool_api.http.event_streams import event_stream
from omnispool_api.http.parameters import IdempotencyKey
from omnispool_api.http.request_schemas import json_body
from omnispool_api.openai import waiting
from omnispool_api.openai.answer_events import completion_chunks
from omnispool_api.openai.chat_submission import erase_if_ephemeral, submit_chat, wait_for_answer
from omnispool_api.services import AppServices

router = APIRouter(tags=["OpenAI"], dependencies=[Depends(waiting.with_openais_statuses)])


@router.post("/v1/chat/completions", openapi_extra=json_body(ChatRequest))
async def create_chat_completion(
    services: AppServices,
    key: Caller,
    request: Request,
    idempotency_key: IdempotencyKey = None,
    retries: waiting.Retries = "0",
) -> Response:
    """Answer the last of these messages. The call waits for a deployed model's worker."""
    job, call = await submit_chat(services, key, request, read_chat, idempotency_key, retries)
    if call.stream:
        return event_stream(completion_chunks(services, key, job, call), waiting.headers_for(job))
    job, headers = await wait_for_answer(services, key, request, job, call, "messages")
    reply = await services.results.rendered(job, render_completion, job.id)
    await erase_if_ephemeral(services, job, call, request)
    return services.results.reply(job, [reply], "application/json", headers)
