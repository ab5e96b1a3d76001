"""Translates a transcript's stream into the events of OpenAI's `stream=true`."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Any

from omnispool.errors import Code, Refusal
from omnispool.openai.calls import check_succeeded
from omnispool.openai.transcriptions import render_reply
from omnispool.schemas.jobs import JobSummary
from omnispool.store.keys import ApiKey
from omnispool.text import join_phrases
from omnispool_api.http.event_streams import encode_event
from omnispool_api.jobs.streams import through_outage
from omnispool_api.services import Services


def _encoded(event: dict[str, Any]) -> bytes:
    return encode_event(json.dumps(event, ensure_ascii=False))


async def transcript_events(
    services: Services, key: ApiKey, job: JobSummary
) -> AsyncGenerator[bytes]:
    """Yields a delta for each segment, and then a final event with the whole text."""
    last_character = ""
    async with aclosing(services.streams.follow(key, job.id)) as stream:
        async for events in stream:
            deltas = []
            for event in events:
                if event.name == "segment":
                    text = join_phrases([last_character, json.loads(event.data)["text"]])
                    deltas.append(text[len(last_character) :])
                    last_character = text[-1:]
                elif event.name == "reset":
                    message = "A worker had to redo text that was sent. Send the request again."
                    raise Refusal(Code.WORKER_LOST, message)
                elif event.name == "end":
                    job = JobSummary.model_validate_json(event.data)
            yield b"".join(_encoded({"type": "transcript.text.delta", "delta": d}) for d in deltas)
    check_succeeded(job, "file")
    yield await through_outage(
        partial(services.results.rendered, job, _render_last_events, job.speakers)
    )


def _render_last_events(result_json: str, with_speakers: bool) -> bytes:
    """Renders the final events, including speakers' segments, which are known only at the end."""
    response_format = "diarized_json" if with_speakers else "json"
    reply = json.loads(render_reply(result_json, "transcribe", response_format, False))
    done = {
        name: reply[name] for name in ("text", "warnings", "answers", "redactions") if name in reply
    }
    events = [*reply.get("segments", []), {"type": "transcript.text.done", **done}]
    return b"".join(map(_encoded, events))
