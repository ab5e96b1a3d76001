"""Parsing untrusted JSON and requests, with refusals that name the field and the cause."""

import json
import math
from collections.abc import Collection
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from omnispool.errors import Code, Refusal
from omnispool.jobs.field_advice import advice_on_name
from omnispool.jobs.options import JOB_OPTIONS, ValueKind, member_types, options_of_kind
from omnispool.text import UNSTORABLE

MAX_NESTING = 64

_JSON_FIELDS = {"inputs", *options_of_kind(ValueKind.JSON)}
_LIST_FIELDS = options_of_kind(ValueKind.TEXT_LIST, ValueKind.FLAG_OR_LIST)
_MAY_BE_FLAGS = options_of_kind(ValueKind.FLAG_OR_LIST)
_FLAG_WORDS = ("true", "false", "yes", "no", "1", "0")

Model = TypeVar("Model", bound=BaseModel)


def parse_json(document: bytes | str, param: str | None = None) -> Any:
    """Parses untrusted JSON, and refuses what is malformed or cannot be stored."""
    what = f"`{param}`" if param else "The body"
    try:
        value = json.loads(document)  # given bytes, it takes UTF-16 and a byte order mark too
    except RecursionError:
        raise _too_deep(param) from None
    except ValueError as error:
        message = f"{what} is not valid JSON: {error}."
        raise Refusal(Code.INVALID_JSON, message, param=param, status=400) from None
    check_storable(value, param)
    return value


def check_storable(value: Any, path: str | None, depth: int = 0) -> None:
    """Refuses a parsed JSON value that is nested too deeply, or that Postgres cannot store."""
    if depth > MAX_NESTING:
        raise _too_deep(path and path.partition(".")[0])
    found = UNSTORABLE.search(value) if isinstance(value, str) else None
    if found:
        culprit = "a NUL character" if found[0] == "\x00" else "a lone surrogate"
        message = f"`{path or 'body'}` holds {culprit} (U+{ord(found[0]):04X}). Remove it."
        raise Refusal(Code.INVALID_TEXT, message, param=path)
    if isinstance(value, float) and not math.isfinite(value):
        raise Refusal(Code.INVALID_REQUEST, f"`{path}` is not a finite number.", param=path)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            check_storable(key, path, depth)
            name = str(key)[:100]
            check_storable(item, f"{path}.{name}" if path else name, depth + 1)


def fields_from_text(texts: dict[str, str]) -> dict[str, Any]:
    """Reads a job's fields from a form or a CSV row, where objects and lists are JSON strings."""
    fields: dict[str, Any] = {}
    for name, text in texts.items():
        if not text:
            continue  # a field that was left blank
        if name in _JSON_FIELDS or (name in _LIST_FIELDS and text.startswith("[")):
            fields[name] = parse_json(text, name)
        elif name in _LIST_FIELDS and not (name in _MAY_BE_FLAGS and text.lower() in _FLAG_WORDS):
            fields[name] = [text]
        else:
            fields[name] = text
    return fields


def _too_deep(param: str | None) -> Refusal:
    message = f"JSON may be nested at most {MAX_NESTING} levels deep."
    return Refusal(Code.INVALID_REQUEST, message, param=param)


def unknown_field(path: str, known: Collection[str]) -> Refusal:
    """Returns the refusal for an unknown field, with advice on what to send instead."""
    path = path[:100]
    name = path.rpartition(".")[2]
    advice = advice_on_name(name, known)
    if not advice and "job" in known:
        if name in JOB_OPTIONS:
            advice = "Put it inside `job`."
        elif inside := advice_on_name(name, JOB_OPTIONS):
            advice = f"{inside} A job's options go inside `job`."
    advice = advice or "Remove it; /docs lists the fields."
    return Refusal(Code.UNKNOWN_FIELD, f"There is no field `{path}`. {advice}", param=path)


def _fields_at(model: type[BaseModel], location: tuple[int | str, ...]) -> Collection[str]:
    """Returns the names of the fields of the object at this place in a request."""
    for part in location:
        if field := model.model_fields.get(str(part)):
            members = (each for each in member_types(field.annotation) if isinstance(each, type))
            model = next((each for each in members if issubclass(each, BaseModel)), model)
    return model.model_fields


def parse_model(model: type[Model], value: Any) -> Model:
    """Validates a request. A Refusal names the one field that is most likely at fault."""
    if not isinstance(value, dict):
        raise Refusal(Code.INVALID_REQUEST, "The body must be a JSON object.")
    try:
        # Clients often send null for a field that they do not use.
        return model.model_validate({key: item for key, item in value.items() if item is not None})
    except ValidationError as error:
        # A misspelt field is reported both as unknown and as missing. The first is more helpful.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        path = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise unknown_field(path, _fields_at(model, problem["loc"][:-1])) from None
        raise Refusal(Code.INVALID_REQUEST, f"`{path}`: {problem['msg']}.", param=path) from None
