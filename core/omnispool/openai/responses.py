"""Writes an `ask` job in the format of OpenAI's Responses API, whole or as streamed events."""

import json
from collections.abc import Iterator
from typing import Any

from omnispool.openai.calls import OUR_FAULTS
from omnispool.openai.completions import choices_of, warnings_of
from omnispool.openai.response_requests import response_id
from omnispool.schemas.jobs import AnswerDelta, JobSummary
from omnispool.schemas.results import Choice, ChosenToken, Result

Json = dict[str, Any]

_STATUSES = {"running": "in_progress", "succeeded": "completed"}


def response_without_output(job: JobSummary) -> Json:
    """Returns the response's fields that need no result. `render_output` gives the rest."""
    tools = [{"type": "function", **tool.model_dump()} for tool in job.tools or []]
    is_ours = job.error and job.error.code in OUR_FAULTS
    code = "server_error" if is_ours else "invalid_prompt"
    return {
        "id": response_id(job.id),
        "object": "response",
        "created_at": int(job.created_at.timestamp()),
        "status": _STATUSES.get(job.status, job.status),
        "error": job.error and {"code": code, "message": job.error.message},
        "incomplete_details": None,
        "model": job.model,
        "instructions": job.system,
        "max_output_tokens": job.max_tokens,
        "temperature": job.temperature,
        "top_p": job.top_p,
        "metadata": job.metadata,
        "tools": tools,
        "tool_choice": job.tool_choice or "auto",
        "parallel_tool_calls": True,
        "output": [],
        "usage": None,
    }


def render_output(result_json: str, job_id: str) -> bytes:
    """Renders the fields that a job's result adds to its response."""
    result = Result.model_validate_json(result_json)
    choice, usage = choices_of(result)[0], result.usage
    fields = {
        "output": list(_items(choice, job_id)),
        "usage": {
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": usage.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        },
        **warnings_of(result),
    }
    if choice.finish_reason == "length":
        fields |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return json.dumps(fields, ensure_ascii=False).encode()


def _items(choice: Choice, job_id: str) -> Iterator[Json]:
    if choice.text or not choice.tool_calls:
        status = "incomplete" if choice.finish_reason == "length" else "completed"
        yield _message(job_id, status, [_text_part(choice.text, choice.logprobs)])
    for call in choice.tool_calls or []:
        names = {"id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        yield {"type": "function_call", **names, "arguments": call.arguments, "status": "completed"}


def _message(job_id: str, status: str, content: list[Json]) -> Json:
    names = {"type": "message", "id": f"msg_{job_id}", "role": "assistant"}
    return names | {"status": status, "content": content}


def _text_part(text: str, tokens: list[ChosenToken] | None = None) -> Json:
    logprobs = [token.model_dump() for token in tokens or []]
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": logprobs}


class ResponseEvents:
    """Makes the events of one streamed response.

    The message item is opened only when it has text, since a response may hold just tool calls.
    """

    def __init__(self, job: JobSummary) -> None:
        self._job, self._has_message = job, False
        self._in_text = {"item_id": f"msg_{job.id}", "output_index": 0, "content_index": 0}

    def opening(self) -> Iterator[Json]:
        response = response_without_output(self._job) | {"status": "in_progress", "error": None}
        yield {"type": "response.created", "response": response}
        yield {"type": "response.in_progress", "response": response}

    def of_delta(self, delta: AnswerDelta) -> Iterator[Json]:
        if delta.text or self._has_message:
            yield from self._open_message()
            added = {"delta": delta.text, "logprobs": _text_part("", delta.logprobs)["logprobs"]}
            yield {"type": "response.output_text.delta", **self._in_text, **added}

    def closing(self, response: Json) -> Iterator[Json]:
        for index, item in enumerate(response["output"]):
            if item["type"] == "message":
                yield from self._open_message()
                (part,) = item["content"]
                whole = {"text": part["text"], "logprobs": part["logprobs"]}
                yield {"type": "response.output_text.done", **self._in_text, **whole}
                yield {"type": "response.content_part.done", **self._in_text, "part": part}
            else:
                empty = item | {"arguments": "", "status": "in_progress"}
                yield {"type": "response.output_item.added", "output_index": index, "item": empty}
                kind, arguments = "response.function_call_arguments", item["arguments"]
                place = {"item_id": item["id"], "output_index": index}
                yield {"type": f"{kind}.delta", **place, "delta": arguments}
                yield {
                    "type": f"{kind}.done",
                    **place,
                    "name": item["name"],
                    "arguments": arguments,
                }
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{response['status']}", "response": response}

    def _open_message(self) -> Iterator[Json]:
        if not self._has_message:
            self._has_message, item = True, _message(self._job.id, "in_progress", [])
            yield {"type": "response.output_item.added", "output_index": 0, "item": item}
            yield {"type": "response.content_part.added", **self._in_text, "part": _text_part("")}
