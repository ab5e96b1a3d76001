"""Sharing a group of flags between commands."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

Command = Callable[..., None]


def with_flags(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Replaces each named parameter of a command with the flags of a group.

    A group is a function whose parameters are Typer options. It is called with their values, and
    the command gets its result in the parameter that was replaced.
    """
    flags = {name: signature(group).parameters for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            for name, group in groups.items():
                arguments[name] = group(**{flag: arguments.pop(flag) for flag in flags[name]})
            command(**arguments)

        parameters = [
            parameter.replace(kind=Parameter.KEYWORD_ONLY)
            for name, declared in signature(command).parameters.items()
            for parameter in (flags[name].values() if name in flags else [declared])
        ]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
