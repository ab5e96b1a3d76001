"""The routes under /v1/responses. A response is a chat in another form, and so an ordinary job."""

import json
from typing import Any

from fastapi import APIRouter, Depends, Request, Response

from omnispool.errors import Code, Refusal
from omnispool.openai.calls import unsupported
from omnispool.openai.response_requests import job_id_of, read_response_request
from omnispool.openai.responses import render_output, response_without_output
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.responses import ResponseRequest
from omnispool.store.keys import ApiKey
from omnispool_api.auth import Caller
from omnispool_api.erasure import erase_job
from omnispool_api.http.event_streams import event_stream
from omnispool_api.http.parameters import Id, IdempotencyKey
from omnispool_api.http.request_schemas import json_body
from omnispool_api.jobs import lifecycle
from omnispool_api.openai import waiting
from omnispool_api.openai.answer_events import response_events
from omnispool_api.openai.chat_submission import erase_if_ephemeral, submit_chat, wait_for_answer
from omnispool_api.services import AppServices, Services

router = APIRouter(
    prefix="/v1/responses", tags=["OpenAI"], dependencies=[Depends(waiting.with_openais_statuses)]
)


@router.post("", openapi_extra=json_body(ResponseRequest))
async def create_response(
    services: AppServices,
    key: Caller,
    request: Request,
    idempotency_key: IdempotencyKey = None,
    retries: waiting.Retries = "0",
) -> Response:
    """Answer this input. Without `background`, the call waits for a worker and its answer."""
    read = read_response_request
    job, call = await submit_chat(services, key, request, read, idempotency_key, retries)
    headers = waiting.headers_for(job)
    if call.stream:
        return event_stream(response_events(services, key, job, call), headers)
    if call.runs_in_background:
        return await _reply(services, job, headers)
    job, headers = await wait_for_answer(services, key, request, job, call, "input")
    reply = await _reply(services, job, headers)
    await erase_if_ephemeral(services, job, call, request)
    return reply


@router.get("/{id}")
async def get_response(
    services: AppServices, key: Caller, response_id: Id, stream: bool = False
) -> Response:
    """Get a response as it is now."""
    if stream:
        raise unsupported("stream", "is for a new response. Use the stream of this one's job.")
    return await _reply(services, await _find(services, key, response_id))


@router.post("/{id}/cancel")
async def cancel_response(services: AppServices, key: Caller, response_id: Id) -> Response:
    """Stop a response that is queued or in progress."""
    job = await _find(services, key, response_id)
    return await _reply(services, await lifecycle.cancel_job(services, key, job.id))


@router.delete("/{id}")
async def delete_response(services: AppServices, key: Caller, response_id: Id) -> dict[str, Any]:
    """Erase a response. Those that continued it keep their own copy of the conversation."""
    await erase_job(services, (await _find(services, key, response_id)).id, key.visible_owner)
    return {"id": response_id, "object": "response", "deleted": True}


async def _find(services: Services, key: ApiKey, response_id: str) -> JobSummary:
    job = await lifecycle.read_job(services, key, job_id_of(response_id))
    if not job.messages:
        raise Refusal(Code.NOT_FOUND, f"The job {job.id} is not a response.", param="id")
    return job


async def _reply(
    services: Services, job: JobSummary, headers: dict[str, str] | None = None
) -> Response:
    response = response_without_output(job)
    if job.status == "succeeded":
        response |= json.loads(await services.results.rendered(job, render_output, job.id))
    content = json.dumps(response, ensure_ascii=False).encode()
    return services.results.reply(job, [content], "application/json", headers)
