"""Translates a request to OpenAI's Responses API into a chat request."""

from dataclasses import replace
from typing import Any

from omnispool.jobs.validation import parse_model
from omnispool.openai.calls import Call, unsupported
from omnispool.openai.chats import read_chat
from omnispool.schemas.responses import InputItem, InputPart, ResponseRequest, ResponseTool
from omnispool.settings import Settings

_PREFIX = "resp_"
_LOGPROBS = "message.output_text.logprobs"
# Options that are accepted and ignored. They configure features that omnispool lacks, such as
# reasoning, OpenAI's built-in tools and truncating the input.
_IGNORED = ("reasoning", "max_tool_calls", "truncation", "stream_options")


def response_id(job_id: str) -> str:
    return f"{_PREFIX}{job_id}"


def job_id_of(response: str) -> str:
    return response.removeprefix(_PREFIX)


def read_response_request(body: Any, settings: Settings) -> Call:
    """Converts the request into a `Call`, or raises a Refusal."""
    request = parse_model(ResponseRequest, body)
    extra = {
        name: value for name, value in (request.model_extra or {}).items() if value is not None
    }
    if extra.get("n", 1) != 1:
        raise unsupported("n", "may only be 1, since a response holds one answer.")
    chat = {name: value for name, value in extra.items() if name not in _IGNORED}
    chat |= {
        "messages": _messages(request.input),
        "system": request.instructions or "",
        "max_tokens": request.max_output_tokens,
        "logprobs": _LOGPROBS in (request.include or []) or bool(extra.get("top_logprobs")),
        "tools": list(map(_tool, request.tools or [])),
        "tool_choice": request.tool_choice,
    }
    if isinstance(request.tool_choice, ResponseTool):
        chat["tool_choice"] = _tool(request.tool_choice)
    if form := request.text and request.text.format:
        chat["response_format"] = {"type": form.type, "json_schema": {"schema": form.shape}}
    previous = request.previous_response_id
    return replace(
        read_chat(chat, settings),
        follows_job=job_id_of(previous) if previous else None,
        runs_in_background=bool(request.background),
    )


def _tool(tool: ResponseTool) -> dict[str, Any]:
    function = tool.model_dump(exclude={"type"}) if tool.type == "function" else None
    return {"type": tool.type, "function": function}


def _messages(items: list[InputItem] | str) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for item in [InputItem(content=items)] if isinstance(items, str) else items:
        if item.type == "message":
            messages.append({"role": item.role, "content": _content(item.content or "")})
        elif item.type == "function_call_output":
            content = _content(item.output)
            messages.append({"role": "tool", "content": content, "tool_call_id": item.call_id})
        elif item.type == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            function = {"name": item.name, "arguments": item.arguments}
            calls = messages[-1].setdefault("tool_calls", [])
            calls.append({"id": item.call_id, "function": function})
    return messages


def _content(content: list[InputPart] | str) -> list[dict[str, Any]] | str:
    return content if isinstance(content, str) else list(map(_part, content))


def _part(part: InputPart) -> dict[str, Any]:
    if part.file_id:
        raise unsupported("input", "names a `file_id`. Give the file as a URL or a data URL.")
    if part.type == "input_audio":
        return part.model_dump(include={"type", "input_audio"})
    if part.type == "input_image":
        return {"type": "image_url", **part.model_dump(include={"image_url"})}
    if part.type != "input_file":
        return {"type": "text", "text": part.text or part.refusal}
    # Chats have no part for a general file, so use a media part. Its type does not matter, since a
    # file's format is detected from its content.
    if part.file_data:
        return {"type": "input_audio", "input_audio": {"data": part.file_data}}
    return {"type": "video_url", "video_url": part.file_url}
