"""A job's fields as command-line options."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from omnispool.errors import Code, Refusal
from omnispool.schemas.requests import JobOptions
from omnispool.validation import check_storable, parse_json

Task = Annotated[str | None, Option(help="transcribe, translate or ask.")]
Model = Annotated[str | None, Option(help="A name from `omnispool models`.")]
Language = Annotated[str | None, Option(help="Such as pt. Default: detected.")]
Hint = Annotated[str | None, Option(help="Names and terms to expect.")]
AudioTrack = Annotated[int | None, Option(help="Counted from 0.")]
Channels = Annotated[str | None, Option(help="mix, or split for a two-sided call.")]
VoiceDetection = Annotated[bool, Option(help="Or transcribe all sound.")]
Prompt = Annotated[str | None, Option(help="A question about the media.")]
System = Annotated[str | None, Option(help="The system prompt.")]
JsonSchema = Annotated[str | None, Option(help="The answer's schema: JSON, or a file of it.")]
MaxTokens = Annotated[int | None, Option()]
Temperature = Annotated[float | None, Option()]
Seed = Annotated[int | None, Option()]
Priority = Annotated[str | None, Option(help="high, normal or low.")]
Timeout = Annotated[float | None, Option(help="Seconds that a try may run.")]
Metadata = Annotated[str | None, Option(help="A JSON object, or a file of it.")]
WebhookUrl = Annotated[str | None, Option(help="Told when it has ended.")]


def job_fields(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that are fields of a job and were given."""
    fields = {
        name: arguments[name]
        for name, field in JobOptions.model_fields.items()
        if arguments.get(name) not in (None, field.default)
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
