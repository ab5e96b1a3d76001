"""A job's options as command-line flags."""

import os
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer

from omnispool.errors import Code, Refusal
from omnispool.jobs.options import JOB_OPTIONS, JobOption, ValueKind, options_of_kind
from omnispool.jobs.validation import check_storable, parse_json
from omnispool.text import decode_text

_FLAG_TYPES: dict[ValueKind, Any] = {
    ValueKind.TEXT: str,
    ValueKind.CHOICE: str,
    ValueKind.FLAG: bool,
    ValueKind.INTEGER: int,
    ValueKind.NUMBER: float,
    ValueKind.TEXT_LIST: list[str],
    ValueKind.FLAG_OR_LIST: bool,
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
    if option.name == "script":
        sentences.append("Give the text, or a file of it.")
    flag: Any = Annotated[_FLAG_TYPES[option.kind] | None, typer.Option(help=" ".join(sentences))]
    # None stands for a flag that was not given, since defaults are the service's to decide.
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=None, annotation=flag)


_VOICE = Parameter(
    "voice",
    Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[
        list[str] | None,
        typer.Option(help="As --identify, but only this name. Repeat it for more."),
    ],
)


def job_flags(**flags: Any) -> dict[str, Any]:
    """Returns the job options that were given. Its signature has a flag for each option."""
    fields = {name: value for name, value in flags.items() if value is not None}
    check_storable(fields, None)
    for name in options_of_kind(ValueKind.JSON) & set(fields):
        fields[name] = read_json(name, fields[name])
    if names := fields.pop("voice", None):
        fields["identify"] = names
    # For a script too long to be a path, `isfile` returns False where `Path.is_file` would raise.
    if os.path.isfile(fields.get("script", "")):  # noqa: PTH113
        fields["script"] = decode_text(Path(fields["script"]).read_bytes())
    return fields


job_flags.__signature__ = Signature(  # type: ignore[attr-defined]
    [*map(_as_parameter, JOB_OPTIONS.values()), _VOICE]
)


def read_json(name: str, json_or_path: str) -> Any:
    text = json_or_path.lstrip()
    # A file's name may also start with `[`, so a list is recognised by both of its ends.
    if text.startswith("{") or (text.startswith("[") and text.rstrip().endswith("]")):
        return parse_json(text, name)
    try:
        return parse_json(decode_text(Path(json_or_path).read_bytes()), name)
    except OSError as error:
        message = f"`{name}` is neither JSON nor a file: {error}"
        raise Refusal(Code.INVALID_REQUEST, message) from None
