"""The JSON Schemas that shape answers: checked at submission, and applied to each answer.

A user's schema can take any amount of time, through its patterns and references. Both checks
therefore run in a limited process that can be killed, and they block until it answers.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, SchemaResource

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.jobs.answer_options import must_call_a_tool, schema_of_a_call
from omnispool.jobs.validation import parse_json
from omnispool.runtime.limited_processes import Limits, OverLimit, call_in_limited_process
from omnispool.schemas.requests import JobOptions

MAX_SCHEMA_BYTES = 64 * 1024

_LIMITS = Limits(cpu_seconds=5, memory_bytes=512 * 1024**2)
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def _invalid(reason: str) -> Refusal:
    return Refusal(Code.INVALID_SCHEMA, f"`json_schema` {reason}.", param="json_schema")


def _validator_class(schema: dict[str, Any]) -> type[Validator]:
    return validator_for(schema, default=Draft202012Validator)


def check_schema(schema: dict[str, Any]) -> None:
    """Raises a Refusal unless this is a schema that answers can be checked against."""
    schema_json = json.dumps(schema)
    if len(schema_json) > MAX_SCHEMA_BYTES:
        raise _invalid(f"is larger than {MAX_SCHEMA_BYTES} bytes")
    problem = _remembered_problem(schema_json)
    if problem:
        raise Refusal(Code.INVALID_SCHEMA, problem, param="json_schema")


def check_schemas(options: JobOptions) -> None:
    """Checks the job's own schema, that of a required tool, and that of each question."""
    if options.json_schema is not None:
        check_schema(options.json_schema)
    if must_call_a_tool(options):
        try:
            check_schema(schema_of_a_call(options))
        except Refusal as refusal:
            message = refusal.message.replace("`json_schema`", "The schema of `tools`")
            raise Refusal(refusal.code, message, param="tools") from None
    for index, question in enumerate(options.questions or []):
        try:
            if question.json_schema is not None:
                check_schema(question.json_schema)
        except Refusal as refusal:
            message = f"Question {question.name!r}: {refusal.message}"
            raise Refusal(refusal.code, message, param=f"questions.{index}.json_schema") from None


@lru_cache(256)  # bulk work sends one schema many times
def _remembered_problem(schema_json: str) -> str | None:
    try:
        return call_in_limited_process(_LIMITS, _problem_of_schema, schema_json)
    except OverLimit:
        reason = f"takes more than {_LIMITS.cpu_seconds:g} s to read. Simplify it"
        return _invalid(reason).message


def _problem_of_schema(schema_json: str) -> str | None:
    try:
        _check_schema(json.loads(schema_json))
    except Refusal as refusal:
        return refusal.message
    return None


def _check_schema(schema: dict[str, Any]) -> None:
    if not isinstance(schema.get("$schema", ""), str):
        raise _invalid("has a `$schema` that is not a string")
    try:
        _validator_class(schema).check_schema(schema)
        _check_references(SchemaResource.from_contents(schema, default_specification=DRAFT202012))
    except SchemaError as error:
        raise _invalid(f"is not valid at {error.json_path}: {error.message[:300]}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise _invalid(f"is not valid: {str(error)[:300]}") from None


def _check_references(root: SchemaResource) -> None:
    resolver = Registry().resolver_with_root(root)
    for reference in _references(root.contents):
        if not reference.startswith("#"):
            raise _invalid(f"refers to {reference[:100]!r}. Put that schema under `$defs` instead")
        followed: set[str] = set()
        while reference not in followed:
            followed.add(reference)
            try:
                target = resolver.lookup(reference).contents
            except (Unresolvable, TypeError, AttributeError):
                raise _invalid(f"refers to {reference[:100]!r}, which it does not hold") from None
            if not isinstance(target, dict | bool):
                raise _invalid(f"refers to {reference[:100]!r}, which is not a schema")
            if isinstance(target, bool) or not isinstance(target.get("$ref"), str):
                break
            reference = target["$ref"]
        else:
            raise _invalid(f"has a `$ref` that leads back to itself, at {reference[:100]!r}")


def _references(value: Any) -> Iterator[str]:
    # A reference can point at any part of the document, so every part is searched, and not only
    # those where JSON Schema expects a subschema.
    if isinstance(value, dict):
        yield from (value[key] for key in _REFERENCES if isinstance(value.get(key), str))
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)


def parse_answer(text: str, schema: dict[str, Any]) -> Any:
    """Returns the answer as JSON. Raises a PermanentFault unless it fits the schema."""
    try:
        answer = parse_json(text, "answer")
        problem = call_in_limited_process(_LIMITS, _problem_of_answer, text, json.dumps(schema))
    except Refusal as refusal:
        raise PermanentFault(Code.INVALID_OUTPUT, f"The model's {refusal.message}") from None
    except OverLimit:
        raise PermanentFault(
            Code.INVALID_SCHEMA,
            f"Checking the answer against `json_schema` took more than {_LIMITS.cpu_seconds:g} s. "
            "The usual cause is a `pattern` with a repeat inside a repeat, such as `(a+ ?)*`.",
        ) from None
    if problem:
        code, message = problem
        raise PermanentFault(Code(code), message)
    return answer


def _problem_of_answer(text: str, schema_json: str) -> tuple[Code, str] | None:
    schema = json.loads(schema_json)
    try:
        # With an empty registry, the validator never fetches a remote `$ref`.
        validator = _validator_class(schema)(schema, registry=Registry())
        mismatch = best_match(validator.iter_errors(json.loads(text)))
    except (RecursionError, Unresolvable):
        return Code.INVALID_SCHEMA, "The references in `json_schema` cannot be followed to an end."
    if mismatch is None:
        return None
    where, why = mismatch.json_path, mismatch.message[:300]
    return Code.INVALID_OUTPUT, f"The model's answer breaks `json_schema` at {where}: {why}."
