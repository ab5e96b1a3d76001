"""Which tools a job offers its model, in the form that chat templates take."""

import json
from contextlib import suppress
from typing import Any

from omnispool.jobs.answer_options import tools_to_choose_from
from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.requests import JobSpec, Message
from omnispool.schemas.results import Notice, WarningCode


def _obstacle(spec: JobSpec, entry: ModelEntry) -> str | None:
    if not entry.tool_parser:
        return f"{entry.name} cannot call tools"
    return None if spec.json_schema is None else "The answer must follow `json_schema`"


def offered_tools(spec: JobSpec, entry: ModelEntry) -> list[dict[str, Any]]:
    tools = [] if _obstacle(spec, entry) else tools_to_choose_from(spec)
    return [{"type": "function", "function": tool.model_dump(exclude_none=True)} for tool in tools]


def warnings_about_tools(spec: JobSpec, entry: ModelEntry) -> list[Notice]:
    if not (tools_to_choose_from(spec) and (obstacle := _obstacle(spec, entry))):
        return []
    return [Notice(code=WarningCode.OPTION_IGNORED, message=f"{obstacle}, so `tools` was ignored.")]


def fields_about_tools(message: Message) -> dict[str, Any]:
    """Returns a message's `tool_calls` or `tool_call_id`, in the form that chat templates take."""
    calls = [
        {"id": call.id, "type": "function"}
        | {"function": {"name": call.name, "arguments": _parsed(call.arguments)}}
        for call in message.tool_calls or []
    ]
    fields = {"tool_calls": calls, "tool_call_id": message.tool_call_id}
    return {name: value for name, value in fields.items() if value}


def _parsed(arguments: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments), dict):
            return parsed
    return {"arguments": arguments} if arguments else {}
