"""Checking the options that say how an `ask` job's answer is made."""

import json
from typing import Any

from omnispool.errors import Code, Refusal
from omnispool.schemas.requests import JobOptions, Tool

DEFAULT_ANSWER_TOKENS = 1024
# A job is refused if its result could hold more log-probabilities than this (about 15 MB).
MAX_LOGPROBS = 200_000

_ANY_ARGUMENTS = {"type": "object"}


def check_answer_options(options: JobOptions) -> None:
    """Refuses options that contradict each other."""
    choices, beams = options.n or 1, options.beams or 1
    if options.top_logprobs and not options.logprobs:
        raise _refusal("top_logprobs", "needs `logprobs: true`.")
    tokens = options.max_tokens or DEFAULT_ANSWER_TOKENS
    if options.logprobs and choices * tokens * (1 + (options.top_logprobs or 0)) > MAX_LOGPROBS:
        problem = f"may come to {MAX_LOGPROBS} values. Lower `max_tokens`, `top_logprobs` or `n`."
        raise _refusal("logprobs", problem)
    if 1 < beams < choices:
        raise _refusal("n", "cannot be above `beams`, since the answers are the best beams.")
    names = [tool.name for tool in options.tools or []]
    if len(set(names)) < len(names):
        raise _refusal("tools", "has two tools of one name.")
    if must_call_a_tool(options) and not tools_to_choose_from(options):
        raise _refusal("tool_choice", "asks for a tool that is not among `tools`.")
    if must_call_a_tool(options) and options.json_schema is not None:
        raise _refusal("tool_choice", "requires a call, so there is no answer for `json_schema`.")
    if beams > 1 and (options.json_schema is not None or must_call_a_tool(options)):
        raise _refusal("beams", "cannot keep to `json_schema` or to a required tool.")


def must_call_a_tool(options: JobOptions) -> bool:
    return options.tool_choice not in (None, "auto", "none")


def tools_to_choose_from(options: JobOptions) -> list[Tool]:
    is_any = options.tool_choice in (None, "auto", "required")
    return [tool for tool in options.tools or [] if is_any or tool.name == options.tool_choice]


def schema_of_a_call(options: JobOptions) -> dict[str, Any]:
    """Returns the JSON Schema of an object with the `name` and `arguments` of one allowed call."""
    calls, definitions = [], {}
    for number, tool in enumerate(tools_to_choose_from(options)):
        # Each tool's schema moves under `$defs`, so its `$ref`s are rewritten to point there.
        place, own = f"#/$defs/{number}", json.dumps(tool.parameters or _ANY_ARGUMENTS)
        definitions[str(number)] = json.loads(own.replace('"$ref": "#', f'"$ref": "{place}'))
        fields = {"name": {"const": tool.name}, "arguments": {"$ref": place}}
        closed = {"required": list(fields), "additionalProperties": False}
        calls.append({"type": "object", "properties": fields, **closed})
    return {"anyOf": calls, "$defs": definitions}


def _refusal(option: str, problem: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"`{option}` {problem}", param=option)
