"""The Arrow type for the values of a JSON Schema."""

from typing import Any

import pyarrow as pa

_SCALARS = {
    "string": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
}
_NAMES_OF_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_MAX_PARTS = 1000  # stops the conversion of a schema that is recursive or grows exponentially


def arrow_type_of(schema: Any) -> pa.DataType | None:
    """Returns None if the values have no one type, so that only text can hold them."""
    try:
        return _Converter(schema).type_of(schema)
    except (LookupError, TypeError, AttributeError, RecursionError):
        return None


class _Converter:
    def __init__(self, root: Any) -> None:
        self._root, self._parts_left = root, _MAX_PARTS

    def type_of(self, schema: Any) -> pa.DataType:
        self._parts_left -= 1
        if self._parts_left < 0:
            raise LookupError
        if "$ref" in schema:
            section, _, name = schema["$ref"].removeprefix("#/").partition("/")
            return self.type_of(self._root[section][name])
        if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            choices = [choice for choice in choices if choice.get("type") != "null"]
            return _the_one({self.type_of(choice) for choice in choices})
        kind = _the_one(_kinds_of(schema))
        if kind == "array":
            return pa.list_(self.type_of(schema["items"]))
        if kind == "object" and schema["properties"]:
            return pa.struct([(name, self.type_of(s)) for name, s in schema["properties"].items()])
        return _SCALARS[kind]


def _kinds_of(schema: dict[str, Any]) -> set[str]:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    kinds = schema.get("type") or [_NAMES_OF_TYPES[type(v)] for v in values or () if v is not None]
    found = ({kinds} if isinstance(kinds, str) else set(kinds)) - {"null"}
    return {"number"} if found == {"integer", "number"} else found


def _the_one(choices: set[Any]) -> Any:
    if len(choices) != 1:
        raise LookupError
    return choices.pop()
