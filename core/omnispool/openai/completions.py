"""Writes the result of an `ask` job as OpenAI's chat completion, whole or in chunks."""

import json
from typing import Any

from omnispool.ids import made_at
from omnispool.schemas.jobs import AnswerDelta
from omnispool.schemas.results import Choice, ChosenToken, Result, ToolCall, Usage, WarningCode


def choices_of(result: Result) -> list[Choice]:
    """Returns the result's choices, or one choice made from its text if it lists none."""
    is_cut_off = any(warning.code == WarningCode.OUTPUT_CUT_OFF for warning in result.warnings)
    only = Choice(text=result.text, finish_reason="length" if is_cut_off else "stop")
    return result.choices or [only]


def render_completion(result_json: str, job_id: str) -> bytes:
    result = Result.model_validate_json(result_json)
    choices = [_choice(index, choice) for index, choice in enumerate(choices_of(result))]
    completion = _header(job_id, result.model, "chat.completion") | {"choices": choices}
    completion |= {"usage": _usage(result.usage)} | warnings_of(result)
    return json.dumps(completion, ensure_ascii=False).encode()


def opening_chunk(job_id: str, model: str, index: int) -> dict[str, Any]:
    return _chunk(job_id, model, index, {"role": "assistant", "content": ""})


def chunk_of(job_id: str, model: str, delta: AnswerDelta) -> dict[str, Any]:
    logprobs = _logprobs(delta.logprobs)
    return _chunk(job_id, model, delta.choice, {"content": delta.text}, logprobs=logprobs)


def closing_chunks(result: Result, job_id: str, with_usage: bool) -> list[dict[str, Any]]:
    """Returns the chunks that follow the text: any calls of tools, each choice's end, and usage."""
    chunks = []
    for index, choice in enumerate(choices_of(result)):
        if choice.tool_calls:
            calls = [{"index": n} | _tool_call(call) for n, call in enumerate(choice.tool_calls)]
            chunks.append(_chunk(job_id, result.model, index, {"tool_calls": calls}))
        chunks.append(_chunk(job_id, result.model, index, {}, finish_reason=choice.finish_reason))
    of_usage = chunks[-1] | {"choices": [], "usage": _usage(result.usage)}
    chunks[-1] |= warnings_of(result)
    return [*chunks, of_usage] if with_usage else chunks


def warnings_of(result: Result) -> dict[str, Any]:
    """Returns the `warnings` field that omnispool adds to a reply, or {} if there are none."""
    return {"warnings": [each.model_dump() for each in result.warnings]} if result.warnings else {}


def _choice(index: int, choice: Choice) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": choice.text, "refusal": None}
    if choice.tool_calls:
        calls = list(map(_tool_call, choice.tool_calls))
        message |= {"content": choice.text or None, "tool_calls": calls}
    ending = {"logprobs": _logprobs(choice.logprobs), "finish_reason": choice.finish_reason}
    return {"index": index, "message": message, **ending}


def _chunk(
    job_id: str, model: str, index: int, delta: dict[str, Any], **more: Any
) -> dict[str, Any]:
    choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": None} | more
    return _header(job_id, model, "chat.completion.chunk") | {"choices": [choice]}


def _header(job_id: str, model: str, kind: str) -> dict[str, Any]:
    created = int(made_at(job_id).timestamp())
    return {"id": f"chatcmpl-{job_id}", "object": kind, "created": created, "model": model}


def _tool_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _logprobs(tokens: list[ChosenToken] | None) -> dict[str, Any] | None:
    if tokens is None:
        return None
    return {"content": [token.model_dump() for token in tokens], "refusal": None}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
