"""A job's options as command-line flags."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from omnispool.errors import Code, Refusal
from omnispool.jobs.options import JOB_OPTIONS, JobOption, ValueKind, options_of_kind
from omnispool.jobs.validation import check_storable, parse_json

_FLAG_TYPES: dict[ValueKind, Any] = {
    ValueKind.TEXT: str,
    ValueKind.CHOICE: str,
    ValueKind.FLAG: bool,
    ValueKind.INTEGER: int,
    ValueKind.NUMBER: float,
    ValueKind.TEXT_LIST: list[str],
    ValueKind.JSON: str,
}


def _as_parameter(option: JobOption) -> Parameter:
    sentences = [option.description]
    if option.choices:
        sentences.append(f"Choices: {', '.join(option.choices)}.")
    if option.kind is ValueKind.TEXT_LIST:
        sentences.append("Repeat it for more.")
    if option.kind is ValueKind.JSON:
        sentences.append("Give JSON, or a file of it.")
    flag: Any = Annotated[_FLAG_TYPES[option.kind] | None, typer.Option(help=" ".join(sentences))]
    # None stands for a flag that was not given, since defaults are the service's to decide.
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=None, annotation=flag)


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command a flag for each job option. Its parameter `job` gets those that are used."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in JOB_OPTIONS}
        command(job=_job_fields(flags), **arguments)

    parameters: list[Parameter] = []
    for parameter in signature(command).parameters.values():
        if parameter.name == "job":
            parameters += map(_as_parameter, JOB_OPTIONS.values())
        else:
            parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _job_fields(flags: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in flags.items() if value is not None}
    check_storable(fields, None)
    for name in options_of_kind(ValueKind.JSON) & set(fields):
        fields[name] = _read_json(name, fields[name])
    return fields


def _read_json(name: str, json_or_path: str) -> Any:
    text = json_or_path.lstrip()
    # A file's name may start with a bracket, as a list of objects does.
    if text.startswith("{") or (text.startswith("[") and text.rstrip().endswith("]")):
        return parse_json(text, name)
    try:
        return parse_json(Path(json_or_path).read_bytes(), name)
    except OSError as error:
        message = f"`{name}` is neither JSON nor a file: {error}"
        raise Refusal(Code.INVALID_REQUEST, message) from None
