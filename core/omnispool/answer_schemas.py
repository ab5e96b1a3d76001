"""The JSON Schemas that shape answers: checked at submission, and applied to each answer."""

import json
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, SchemaResource

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.validation import parse_json

MAX_SCHEMA_BYTES = 64 * 1024

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def _invalid(reason: str) -> Refusal:
    return Refusal(Code.INVALID_SCHEMA, f"`json_schema` {reason}.", param="json_schema")


def _validator_class(schema: dict[str, Any]) -> type[Validator]:
    return validator_for(schema, default=Draft202012Validator)


def check_schema(schema: dict[str, Any]) -> None:
    if len(json.dumps(schema)) > MAX_SCHEMA_BYTES:
        raise _invalid(f"is larger than {MAX_SCHEMA_BYTES} bytes")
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
    # Everywhere, not only where this draft expects a schema: a reference can point anywhere.
    if isinstance(value, dict):
        yield from (value[key] for key in _REFERENCES if isinstance(value.get(key), str))
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)


def parse_answer(text: str, schema: dict[str, Any]) -> Any:
    try:
        answer = parse_json(text, "answer")
        # An empty registry, so that nothing is ever fetched.
        validator = _validator_class(schema)(schema, registry=Registry())
        mismatch = best_match(validator.iter_errors(answer))
    except Refusal as refusal:
        raise PermanentFault(Code.INVALID_OUTPUT, f"The model's {refusal.message}") from None
    except (RecursionError, Unresolvable):
        message = "The references in `json_schema` cannot be followed to an end."
        raise PermanentFault(Code.INVALID_SCHEMA, message) from None
    if mismatch:
        raise PermanentFault(
            Code.INVALID_OUTPUT,
            f"The model's answer breaks `json_schema` at {mismatch.json_path}: "
            f"{mismatch.message[:300]}.",
        )
    return answer
