"""A job's fields as command-line options."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import check_storable, parse_json
from omnispool.schemas.requests import JobOptions

Model = Annotated[str | None, Option(help="A name from `omnispool models`.")]


def _options(
    *,
    task: Annotated[str | None, Option(help="transcribe, translate or ask.")] = None,
    model: Model = None,
    language: Annotated[str | None, Option(help="Such as pt. Default: detected.")] = None,
    hint: Annotated[str | None, Option(help="Names and terms to expect.")] = None,
    audio_track: Annotated[int | None, Option(help="Counted from 0.")] = None,
    channels: Annotated[str | None, Option(help="mix, or split for a two-sided call.")] = None,
    voice_detection: Annotated[bool, Option(help="Or transcribe all sound.")] = True,
    prompt: Annotated[str | None, Option(help="A question about the media.")] = None,
    system: Annotated[str | None, Option(help="The system prompt.")] = None,
    json_schema: Annotated[str | None, Option(help="The answer's: JSON, or a file of it.")] = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
    priority: Annotated[str | None, Option(help="high, normal or low.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds that a try may run.")] = None,
    metadata: Annotated[str | None, Option(help="A JSON object, or a file of it.")] = None,
    webhook_url: Annotated[str | None, Option(help="Told when it has ended.")] = None,
) -> None:
    """Only its signature is used."""


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the options above in place of the command's `job`, which gets those given."""
    options = signature(_options).parameters

    @wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in options}
        command(job=_job_fields(given), **arguments)

    parameters = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for own in signature(command).parameters.values()
        for parameter in (options.values() if own.name == "job" else [own])
    ]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _job_fields(arguments: dict[str, Any]) -> dict[str, Any]:
    fields = {
        name: value
        for name, value in arguments.items()
        if value not in (None, JobOptions.model_fields[name].default)
    }
    check_storable(fields, None)
    for name in {"json_schema", "metadata"} & set(fields):
        text = fields[name]
        try:
            document = text if text.lstrip().startswith("{") else Path(text).read_bytes()
        except OSError as error:
            message = f"`{name}` is neither a JSON object nor a file: {error}"
            raise Refusal(Code.INVALID_REQUEST, message) from None
        fields[name] = parse_json(document, name)
    return fields
