"""The client's keyword arguments, for editors and type checkers. docs/api.md explains each.

A test holds them to the API's own schemas.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

from omnispool.schemas.keys import KeyScope
from omnispool.schemas.requests import Message, Priority, Question, RedactionKind, Task


class JobFields(TypedDict, total=False):
    """Holds a job's options. One that is None is left out."""

    task: Task | None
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
    redact: Sequence[RedactionKind] | None
    redact_audio: bool | None
    keep_upload: bool | None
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
    priority: Priority | None
    timeout: float | None
    metadata: Mapping[str, Any] | None
    webhook_url: str | None


class SubtitleFields(TypedDict, total=False):
    """Says how `srt` and `vtt` are laid out."""

    max_line_width: int | None
    max_lines: int | None
    labels: bool | None


class IngestionFields(TypedDict, total=False):
    """Holds an ingestion's options, but for its `source`."""

    name: str | None
    manifest: str | None
    include: Sequence[str] | None
    exclude: Sequence[str] | None
    job: JobFields | None
    output: str | None
    overwrite: bool | None
    formats: Sequence[str] | None
    subtitles: SubtitleFields | None
    watch: bool | None
    listing_interval: float | None
    dry_run: bool | None
    webhook_url: str | None


class JobFilters(TypedDict, total=False):
    """Narrows a list of jobs, or a search. `limit` is the size of each page that is fetched."""

    status: str | None
    model: str | None
    ingestion: str | None
    uri: str | None
    owner: str | None
    created_after: datetime | str | None
    created_before: datetime | str | None
    limit: int | None
    after: str | None


class KeyFields(TypedDict, total=False):
    """Holds a key's rights and limits."""

    scope: KeyScope | None
    admin: bool | None
    metrics: bool | None
    sources: Sequence[str] | None
    outputs: Sequence[str] | None
    max_priority: Priority | None
    expires_at: datetime | str | None
    requests_per_minute: int | None
    max_backlog: int | None
