"""Converts Arrow values to JSON and back, since an ingestion stores each row's columns as JSON."""

import base64
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyarrow import types

from omnispool.datasets.column_types import ANY_JSON, LIST_OF

_SERIALISED = "arrow "


def is_bytes(kind: pa.DataType) -> bool:
    tests = (types.is_binary, types.is_large_binary, types.is_binary_view)
    return any(test(kind) for test in (*tests, types.is_fixed_size_binary))


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def _is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Applies `change` to each non-nested type in `kind`. Unwraps dictionaries and extensions."""

    def inner(of: pa.DataType) -> pa.DataType:
        return _with_leaves(of, change)

    if isinstance(kind, pa.BaseExtensionType):
        return inner(kind.storage_type)
    if types.is_dictionary(kind):
        return inner(kind.value_type)
    if types.is_struct(kind):
        return pa.struct([(field.name, inner(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(inner(kind.key_type), inner(kind.item_type))
    if types.is_large_list(kind):
        return pa.large_list(inner(kind.value_type))
    # Fixed-size lists become ordinary lists, since Parquet cannot store a null fixed-size list.
    if _is_list(kind):
        return pa.list_(inner(kind.value_type))
    return change(kind)


def _as_in_json(leaf: pa.DataType) -> pa.DataType:
    if types.is_timestamp(leaf) or types.is_date(leaf) or types.is_decimal(leaf):
        return pa.string()
    if types.is_time32(leaf):
        return pa.int32()
    if types.is_time64(leaf) or types.is_duration(leaf):
        return pa.int64()
    return pa.float32() if types.is_float16(leaf) else leaf


def plain_values(array: pa.Array) -> list[Any]:
    """Returns values that JSON can hold, except for bytes, which the caller writes in Base64."""
    values: list[Any] = array.cast(_with_leaves(array.type, _as_in_json)).to_pylist()
    return values


def name_of_type(kind: pa.DataType) -> str:
    plain = _with_leaves(kind, lambda leaf: leaf)
    # Text with dictionary encoding keeps it, so that pandas still reads the column as categorical.
    if types.is_dictionary(kind) and is_text(kind):
        plain = pa.dictionary(pa.int32(), pa.string())
    return _SERIALISED + base64.b64encode(pa.schema([("", plain)]).serialize()).decode()


def _type_named(name: str) -> pa.DataType:
    if name.startswith(_SERIALISED):
        serialised = pa.py_buffer(base64.b64decode(name.removeprefix(_SERIALISED)))
        return pa.ipc.read_schema(serialised).field(0).type
    if name.startswith(LIST_OF):
        return pa.list_(_type_named(name.removeprefix(LIST_OF)))
    return pa.type_for_alias(name)


def common_type(names: list[str]) -> pa.DataType | None:
    """Returns a type that holds values of all the named types, or None if only text can."""
    if ANY_JSON not in names:
        with suppress(pa.ArrowException):
            schemas = [pa.schema([("", _type_named(name))]) for name in names]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return None


def as_text(value: Any) -> str | None:
    """Returns text and null as they are, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def typed_array(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    """Reverses `plain_values`. A value that does not fit the type becomes null."""
    if kind is None:
        return pa.array(map(as_text, values), pa.string())
    try:
        is_as_in_json = not any(mark in str(kind) for mark in ("binary", "map<"))
        restored = values if is_as_in_json else [_restored(value, kind) for value in values]
        return pa.array(restored, _with_leaves(kind, _as_in_json)).cast(kind)
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        if len(values) == 1:
            return pa.nulls(1, kind)
        return pa.concat_arrays([typed_array([value], kind) for value in values])


def _restored(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if types.is_struct(kind):
        return {field.name: _restored(dict(value).get(field.name), field.type) for field in kind}
    if types.is_map(kind):
        return [(_restored(a, kind.key_type), _restored(b, kind.item_type)) for a, b in value]
    if _is_list(kind):
        return [_restored(each, kind.value_type) for each in value]
    return base64.b64decode(value) if is_bytes(kind) else value
