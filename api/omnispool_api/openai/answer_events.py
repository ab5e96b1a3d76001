"""Translates an `ask` job's stream into the events of OpenAI's chats and responses."""

import json
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from functools import partial
from itertools import count
from typing import Any

from omnispool.errors import Code, Refusal
from omnispool.openai.calls import Call, check_succeeded
from omnispool.openai.completions import chunk_of, closing_chunks, opening_chunk
from omnispool.openai.responses import ResponseEvents, render_output, response_without_output
from omnispool.schemas.jobs import AnswerDelta, JobSummary
from omnispool.schemas.results import Result
from omnispool.store.keys import ApiKey
from omnispool_api.http.event_streams import encode_event
from omnispool_api.jobs.streams import through_outage
from omnispool_api.openai.chat_submission import erase_if_ephemeral
from omnispool_api.services import Services


async def completion_chunks(
    services: Services, key: ApiKey, job: JobSummary, call: Call
) -> AsyncGenerator[bytes]:
    yield _encoded(opening_chunk(job.id, job.model, index) for index in range(job.n or 1))
    async with aclosing(_follow_answer(services, key, job, call, "messages")) as answer:
        async for news in answer:
            if isinstance(news, JobSummary):
                job = news
            else:
                yield _encoded(chunk_of(job.id, job.model, delta) for delta in news)
    render = partial(services.results.rendered, job, _render_closing_chunks)
    last_chunks = await through_outage(partial(render, job.id, call.streams_usage))
    await erase_if_ephemeral(services, job, call)
    yield last_chunks


def _render_closing_chunks(result_json: str, job_id: str, with_usage: bool) -> bytes:
    chunks = closing_chunks(Result.model_validate_json(result_json), job_id, with_usage)
    return _encoded(chunks) + encode_event("[DONE]")


async def response_events(
    services: Services, key: ApiKey, job: JobSummary, call: Call
) -> AsyncGenerator[bytes]:
    events, numbers = ResponseEvents(job), count()

    def encoded(some: Iterable[dict[str, Any]]) -> bytes:
        return _encoded(event | {"sequence_number": next(numbers)} for event in some)

    yield encoded(events.opening())
    async with aclosing(_follow_answer(services, key, job, call, "input")) as answer:
        async for news in answer:
            if isinstance(news, JobSummary):
                job = news
            else:
                yield encoded(event for delta in news for event in events.of_delta(delta))
    output = await through_outage(partial(services.results.rendered, job, render_output, job.id))
    await erase_if_ephemeral(services, job, call)
    yield encoded(events.closing(response_without_output(job) | json.loads(output)))


async def _follow_answer(
    services: Services, key: ApiKey, job: JobSummary, call: Call, param: str
) -> AsyncGenerator[list[AnswerDelta] | JobSummary]:
    """Yields the answer's deltas, and then the ended job. Raises a Refusal unless it succeeded."""
    begun: set[int] = set()
    async with aclosing(services.streams.follow(key, job.id)) as stream:
        async for events in stream:
            deltas = [AnswerDelta.model_validate_json(e.data) for e in events if e.name == "delta"]
            # OpenAI's streams have no way to take text back.
            if any(delta.first and delta.choice in begun for delta in deltas):
                message = (
                    "The answer was made again, and differs from what was sent. Send the request "
                    f"again, or fetch the result of the job {job.id}."
                )
                raise Refusal(Code.WORKER_LOST, message)
            begun.update(delta.choice for delta in deltas)
            yield deltas
            if events and events[-1].name == "end":
                job = JobSummary.model_validate_json(events[-1].data)
    if job.status != "succeeded":
        await erase_if_ephemeral(services, job, call)
    check_succeeded(job, param)
    yield job


def _encoded(events: Iterable[dict[str, Any]]) -> bytes:
    """Encodes server-sent events, each named by its `type`. Chat chunks have none, so no name."""
    return b"".join(encode_event(json.dumps(e, ensure_ascii=False), e.get("type")) for e in events)
