"""The types of a manifest's own columns, noted as its rows are listed, for a typed export.

A type is noted by name, so that listing needs no pyarrow. A column whose rows differ in type has
several names.
"""

from collections.abc import Mapping
from typing import Any

MAX_COLUMNS = 1000  # any further columns are exported together, in one column of JSON
NULL, ANY_JSON, LIST_OF = "null", "json", "list of "

ColumnTypes = dict[str, list[str]]

_MAX_TYPES_A_COLUMN = 8
_SCALARS = {type(None): NULL, bool: "bool", int: "int64", float: "double", str: "string"}


def note_types(noted: ColumnTypes, columns: Mapping[str, Any], declared: Mapping[str, str]) -> None:
    """Adds one row's column types to `noted`. A type in `declared` overrides the value's own."""
    for name, value in columns.items():
        kinds = noted.get(name)
        if kinds is None and len(noted) < MAX_COLUMNS and len(name) <= 1024:
            kinds = noted[name] = []
        if kinds is not None and (kind := declared.get(name) or _type_of(value)) not in kinds:
            kinds[:] = [*kinds, kind] if len(kinds) < _MAX_TYPES_A_COLUMN else [ANY_JSON]


def _type_of(value: Any) -> str:
    if not isinstance(value, list):
        return _scalar_type_of(value)
    kinds = set(map(_scalar_type_of, value)) - {NULL}
    kinds = {"double"} if kinds == {"int64", "double"} else kinds or {NULL}
    return ANY_JSON if len(kinds) > 1 or ANY_JSON in kinds else LIST_OF + kinds.pop()


def _scalar_type_of(value: Any) -> str:
    is_huge = isinstance(value, int) and not -(2**63) <= value < 2**63
    return ANY_JSON if is_huge else _SCALARS.get(type(value), ANY_JSON)
