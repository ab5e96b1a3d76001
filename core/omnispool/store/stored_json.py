"""Reading JSON that another release may have stored."""

from copy import deepcopy
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)


def read_leniently(model: type[Model], stored: dict[str, Any]) -> Model:
    """Parses it without the fields whose names or values this release does not know.

    This is for showing and controlling. Work is only done on what `read_whole` gives.
    """
    try:
        return model.model_validate(stored)
    except ValidationError as error:
        known = deepcopy(stored)
        for problem in error.errors():
            _remove(known, problem["loc"])
        return model.model_validate(known)


def read_whole(model: type[Model], stored: dict[str, Any]) -> Model | None:
    """Parses it, or returns None if it holds anything that this release does not know."""
    try:
        return model.model_validate(stored, extra="forbid")
    except ValidationError:
        return None


def _remove(fields: dict[str, Any], path: tuple[int | str, ...]) -> None:
    name, rest = str(path[0]), path[1:]
    if rest and isinstance(fields.get(name), dict):
        _remove(fields[name], rest)
    else:
        fields.pop(name, None)
