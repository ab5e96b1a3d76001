"""The client's keyword arguments, for editors and type checkers.

`make client-options` writes this file from the models in `omnispool.schemas`. Do not edit it.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

from omnispool.schemas.ingestions import Columns
from omnispool.schemas.requests import ClipOptions, Message, Question, Tool


class JobFields(TypedDict, total=False):
    """The fields of `JobOptions`. None stands for the default."""

    task: Literal["transcribe", "translate", "ask", "embed"] | None
    model: str | None
    language: str | None
    languages: Sequence[str] | None
    hint: str | None
    replacements: Mapping[str, str] | None
    start: float | None
    end: float | None
    audio_track: int | None
    channels: Literal["mix", "split"] | None
    voice_detection: bool | None
    segment_details: bool | None
    words: bool | None
    speakers: bool | None
    min_speakers: int | None
    max_speakers: int | None
    speaker_names: Sequence[str] | None
    identify: bool | Sequence[str] | None
    script: str | None
    redact: Sequence[Literal["number", "email", "name", "place", "date"]] | None
    redact_audio: bool | None
    keep_upload: bool | None
    shots: bool | None
    screen_text: bool | None
    embed: bool | None
    questions: Sequence[Question | Mapping[str, Any]] | None
    prompt: str | None
    messages: Sequence[Message | Mapping[str, Any]] | None
    system: str | None
    json_schema: Mapping[str, Any] | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    seed: int | None
    stop: Sequence[str] | None
    n: int | None
    beams: int | None
    logprobs: bool | None
    top_logprobs: int | None
    tools: Sequence[Tool | Mapping[str, Any]] | None
    tool_choice: str | None
    priority: Literal["high", "normal", "low"] | None
    timeout: float | None
    metadata: Mapping[str, Any] | None
    webhook_url: str | None


class SubtitleFields(TypedDict, total=False):
    """The fields of `SubtitleOptions`. None stands for the default."""

    max_line_width: int | None
    max_lines: int | None
    labels: bool | None


class IngestionFields(TypedDict, total=False):
    """The fields of `IngestionRequest`. None stands for the default."""

    name: str | None
    manifest: str | None
    columns: Columns | Mapping[str, Any] | None
    templates: bool | None
    sample: int | None
    include: Sequence[str] | None
    exclude: Sequence[str] | None
    job: JobFields | None
    output: str | None
    overwrite: bool | None
    formats: Sequence[str] | None
    subtitles: SubtitleFields | None
    clips: ClipOptions | Mapping[str, Any] | None
    watch: bool | None
    listing_interval: float | None
    dry_run: bool | None
    webhook_url: str | None


class KeyFields(TypedDict, total=False):
    """The fields of `KeySettings`. None stands for the default."""

    sources: Sequence[str] | None
    outputs: Sequence[str] | None
    max_priority: Literal["high", "normal", "low"] | None
    scope: Literal["upload"] | None
    admin: bool | None
    metrics: bool | None
    expires_at: datetime | str | None
    requests_per_minute: int | None
    max_backlog: int | None
