"""A description of each job option, derived from the fields of `JobOptions`.

Forms, manifests and the command line get options as text, and use this table to parse them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from omnispool.schemas.requests import JobOptions, OptionRules


class ValueKind(Enum):
    """Says how an option's value is written in a form, a manifest or a command."""

    TEXT = auto()
    CHOICE = auto()
    FLAG = auto()
    INTEGER = auto()
    NUMBER = auto()
    TEXT_LIST = auto()  # a JSON array, or one string by itself
    FLAG_OR_LIST = auto()  # true, false, or a list as above
    JSON = auto()


_KIND_OF_TYPE = {
    str: ValueKind.TEXT,
    bool: ValueKind.FLAG,
    int: ValueKind.INTEGER,
    float: ValueKind.NUMBER,
}


@dataclass(frozen=True)
class JobOption:
    name: str
    description: str
    kind: ValueKind
    choices: tuple[str, ...]
    rules: OptionRules


def member_types(annotation: Any) -> Iterator[Any]:
    """Yields the types that a field may hold, looking inside unions and lists."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from member_types(arguments[0])
    elif origin in (Union, UnionType, list):
        for argument in arguments:
            yield from member_types(argument)
    elif annotation is not NoneType:
        yield annotation


def choices_of(annotation: Any) -> tuple[str, ...]:
    """Returns the values of a field's `Literal` types, or an empty tuple if it has none."""
    literals = [member for member in member_types(annotation) if get_origin(member) is Literal]
    return tuple(choice for literal in literals for choice in get_args(literal))


def _holds_a_list(annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        return any(map(_holds_a_list, get_args(annotation)))
    return origin is list


def _kind_of(annotation: Any) -> ValueKind:
    member = next(member_types(annotation))
    kind = ValueKind.CHOICE if choices_of(member) else _KIND_OF_TYPE.get(member, ValueKind.JSON)
    if not _holds_a_list(annotation):
        return kind
    if kind is ValueKind.FLAG:
        return ValueKind.FLAG_OR_LIST
    return ValueKind.TEXT_LIST if kind in (ValueKind.TEXT, ValueKind.CHOICE) else ValueKind.JSON


def _describe(name: str, field: FieldInfo) -> JobOption:
    declared_rules = (item for item in field.metadata if isinstance(item, OptionRules))
    return JobOption(
        name=name,
        description=field.description or "",
        kind=_kind_of(field.annotation),
        choices=choices_of(field.annotation),
        rules=next(declared_rules, OptionRules()),
    )


JOB_OPTIONS = {name: _describe(name, field) for name, field in JobOptions.model_fields.items()}


def options_of_kind(*kinds: ValueKind) -> set[str]:
    return {name for name, option in JOB_OPTIONS.items() if option.kind in kinds}
