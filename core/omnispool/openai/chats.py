"""Translates OpenAI's chat requests into `ask` jobs."""

import json
import re
from typing import Any

from omnispool.errors import Code, Refusal
from omnispool.jobs.options import JOB_OPTIONS
from omnispool.jobs.validation import parse_json, parse_model
from omnispool.openai.calls import Call, Media, media_at, media_in_base64, unsupported
from omnispool.schemas.chats import ChatRequest, ChatTool, ContentPart, ResponseFormat
from omnispool.schemas.requests import MAX_INPUTS, JobOptions
from omnispool.settings import Settings

# OpenAI's options for which only these values are supported. Any other value is refused rather than
# ignored.
_SUPPORTED_VALUES: dict[str, tuple[Any, ...]] = {
    "logit_bias": ({},),
    "modalities": (["text"],),
    "service_tier": ("auto", "default"),
    "reasoning_effort": ("none",),
}
# OpenAI's options that are accepted and ignored, because they do not affect the answer.
_IGNORED = (
    "user", "safety_identifier", "parallel_tool_calls", "prediction",
    "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention",
)  # fmt: skip
_MOST_JSON_ITEMS = 200_000


def parse_large_json(document: bytes | str) -> Any:
    """Parses a request that may be large because of inline media.

    Many small JSON values take far more memory than one long string, so commas are counted first as
    a cheap bound on the number of values.
    """
    commas = document.count(b",") if isinstance(document, bytes) else document.count(",")
    if commas > _MOST_JSON_ITEMS:
        message = (
            f"A request may hold {_MOST_JSON_ITEMS} commas, in its JSON and its text together."
        )
        raise Refusal(Code.REQUEST_TOO_LARGE, message, status=413)
    return parse_json(document)


def read_chat(body: Any, settings: Settings) -> Call:
    """Converts a chat request into a `Call`, or raises a Refusal."""
    request = parse_model(ChatRequest, body)
    fields = _our_options(request.model_extra or {})
    turns, media, system = _conversation(request)
    fields |= {"task": "ask", "model": request.model, "messages": turns} | _tool_options(request)
    fields["system"] = "\n\n".join(filter(None, [fields.get("system"), *system])) or None
    fields["max_tokens"] = request.max_completion_tokens or request.max_tokens
    if request.response_format and request.response_format.type != "text":
        fields["json_schema"] = _schema(request.response_format)
    options = parse_model(JobOptions, fields)
    check_size(options, settings)
    streams_usage = bool(request.stream_options and request.stream_options.include_usage)
    return Call(options, media, "json", request.stream, streams_usage, request.store is False)


def check_size(options: JobOptions, settings: Settings) -> None:
    if len(options.model_dump_json().encode()) > settings.max_body_bytes:
        message = (
            f"A chat may hold {settings.max_body_bytes} bytes besides its media "
            "(OMNISPOOL_MAX_BODY_BYTES)."
        )
        raise Refusal(Code.REQUEST_TOO_LARGE, message, status=413)


def _our_options(extra: dict[str, Any]) -> dict[str, Any]:
    for name, value in extra.items():
        if name in _SUPPORTED_VALUES and value not in (None, *_SUPPORTED_VALUES[name]):
            raise unsupported(
                name, f"may only be {' or '.join(map(json.dumps, _SUPPORTED_VALUES[name]))}."
            )
        if name not in (*_SUPPORTED_VALUES, *_IGNORED, *JOB_OPTIONS):
            raise unsupported(name, "is not supported. docs/clients.md lists what is.")
    if not isinstance(extra.get("system", ""), str):
        raise Refusal(Code.INVALID_REQUEST, "`system` should be a string.", param="system")
    return {
        name: value for name, value in extra.items() if name in JOB_OPTIONS and value is not None
    }


def _tool_options(request: ChatRequest) -> dict[str, Any]:
    """Returns the job's `tools` and `tool_choice`.

    Tools other than functions, such as a web search, are dropped. That is safe, since a model is
    free not to call a tool that it is offered.
    """
    tools = [tool.function.model_dump() for tool in request.tools or [] if tool.function]
    choice = request.tool_choice
    if not isinstance(choice, ChatTool):
        return {"tools": tools or None, "tool_choice": choice}
    if choice.function is None:
        raise unsupported("tool_choice", "can choose only a tool of the type `function`.")
    # Offer only the chosen tool and require a call. Putting its name in `tool_choice` would go
    # wrong for a tool that is named `auto`.
    chosen = [tool for tool in tools if tool["name"] == choice.function.name]
    return {"tools": chosen or None, "tool_choice": "required"}


def _conversation(request: ChatRequest) -> tuple[list[dict[str, Any]], list[Media], list[str]]:
    """Splits the messages into conversation turns, the media in them, and system prompts."""
    turns: list[dict[str, Any]] = []
    media: list[Media] = []
    system: list[str] = []
    for number, message in enumerate(request.messages):
        where = f"messages.{number}"
        if message.role == "function" or message.function_call:
            raise unsupported(where, "has the older form of a call. Use `tool_calls` and `tool`.")
        content, parts = message.content or "", list[dict[str, Any]]()
        given = [ContentPart(type="text", text=content)] if isinstance(content, str) else content
        for index, part in enumerate(given):
            param = f"{where}.content.{index}"
            if part.type in ("text", "refusal"):
                parts.append({"text": _required(part, param)})
            elif message.role != "user":
                raise unsupported(param, "is media, which only a user's message may hold.")
            elif len(media) == MAX_INPUTS:
                raise unsupported(param, f"is beyond the {MAX_INPUTS} files that a chat may hold.")
            else:
                parts.append({"input": len(media)})
                media.append(_media(part, param))
        if message.role in ("system", "developer"):
            system += [part["text"] for part in parts]
        else:
            calls = [{"id": call.id, **dict(call.function)} for call in message.tool_calls or []]
            about_tools = {"tool_calls": calls or None, "tool_call_id": message.tool_call_id}
            turns.append({"role": message.role, "content": parts, **about_tools})
    return turns, media, system


def _required(part: ContentPart, param: str) -> Any:
    value = getattr(part, part.type)
    if value is None:
        message = f"`{param}` has the type {part.type}, so it needs `{part.type}`."
        raise Refusal(Code.INVALID_REQUEST, message, param=param)
    return value


def _media(part: ContentPart, param: str) -> Media:
    value, param = _required(part, param), f"{param}.{part.type}"
    if part.type != "input_audio":
        return media_at(value if isinstance(value, str) else value.url, param)
    if value.data.startswith("data:"):
        return media_at(value.data, param)
    extension = f".{value.format}" if re.fullmatch(r"[A-Za-z0-9]{1,10}", value.format) else ""
    return media_in_base64(value.data, param, extension)


def _schema(response_format: ResponseFormat) -> dict[str, Any]:
    if response_format.type == "json_object":
        return {"type": "object"}
    if response_format.json_schema is None:
        message = "`response_format` has the type json_schema, so it needs `json_schema`."
        raise Refusal(Code.INVALID_REQUEST, message, param="response_format")
    return response_format.json_schema.shape
