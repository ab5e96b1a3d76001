"""Mapping a manifest's column names and JSON keys to the fields of a job."""

import difflib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.jobs.field_advice import advice_by_meaning, misspelt_name
from omnispool.jobs.options import JOB_OPTIONS

Line = tuple[int, str]
Row = tuple[int, dict[str, Any] | Refusal]

STARTS_WITH_A_URI = re.compile(r'(?i)\s*"?(s3|https?)://')

METADATA = "metadata."
# The temporary prefix of a column that may be a job option or the user's own data, such as `start`.
# `BareNames` later decides which it is.
BARE = "bare."

_PLAIN_COLUMNS = {
    "uri", "task", "model", "language", "hint", "audio_track", "channels", "voice_detection",
    "segment_details", "prompt", "system", "json_schema", "max_tokens", "temperature", "seed",
    "stop", "priority", "timeout", "metadata", "webhook_url",
}  # fmt: skip
# A column needs the prefix `job.` to set an option that is not in _PLAIN_COLUMNS. If a column has
# one of the names below without the prefix, `BareNames` decides from its values whether the option
# was meant. Add no names: that would change the meaning of users' existing columns.
_AMBIGUOUS_NAMES = (
    "languages", "replacements", "start", "end", "words", "speakers", "min_speakers",
    "max_speakers", "speaker_names", "redact", "redact_audio", "questions", "messages", "top_p",
    "frequency_penalty", "presence_penalty",
)  # fmt: skip
_FIELD_OF_COLUMN = {name: name for name in _PLAIN_COLUMNS} | {
    f"job.{name}": name for name in JOB_OPTIONS
}


def bad_row(reason: str) -> Refusal:
    """Returns the refusal for one row, which leaves the others to run."""
    return Refusal(Code.INVALID_REQUEST, reason)


def column_name(heading: str) -> str:
    """Returns the canonical spelling of a heading that names a job field, or else the heading."""
    heading = heading.strip()
    if heading.lower().startswith(METADATA):
        return METADATA + heading[len(METADATA) :]
    plain = re.sub(r"[\s-]+", "_", heading.lower())
    return plain if plain in _FIELD_OF_COLUMN else heading


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


@lru_cache(1024)
def has_the_name_of(heading: str, option: str) -> bool:
    """Says whether the heading is the option's name, ignoring case and punctuation."""
    return _letters(heading) == _letters(option)


@lru_cache(1024)
def option_named_by(heading: str) -> str | None:
    """Returns the job option that a heading without the `job.` prefix may mean, if any.

    Ignoring `redact` would leak data, so near misses such as `Redaction` and `redcat` count as
    names of that option.
    """
    for option in _AMBIGUOUS_NAMES:
        if has_the_name_of(heading, option):
            return option
    letters = _letters(heading[:100])
    is_alike = "redact" in letters or difflib.get_close_matches(letters, ["redact"], 1, 0.8)
    return "redact" if is_alike else None


@lru_cache(1024)
def field_of_name(heading: str) -> str:
    """Returns the job's field for a column or a key, or `metadata.NAME`, or `bare.NAME`."""
    column = column_name(heading)
    if column in _FIELD_OF_COLUMN:
        return _FIELD_OF_COLUMN[column]
    if not column or column.startswith(METADATA):
        return column
    has_prefix = column.lower().startswith("job.")
    alike = [name for name in _FIELD_OF_COLUMN if name.startswith("job.") == has_prefix]
    option = option_named_by(column)
    close = difflib.get_close_matches(column.lower()[:100], alike, 1, 0.85)
    if option and (has_the_name_of(column, option) or not close):
        return BARE + column
    # Advise only on a column that has `job.` or looks like a misspelt option. Any other is taken as
    # the user's metadata, even if another service has an option of that name.
    advice = (
        advice_by_meaning(column.partition(".")[2] or column, JOB_OPTIONS)
        if close or has_prefix
        else None
    )
    if advice or close:
        meant = None if advice else misspelt_name(column, alike)
        problem = f"The manifest's {column!r} is no option. {advice or ''}".strip()
        problem = f"Is the manifest's {column!r} meant to be {meant!r}?" if meant else problem
        message = f"{problem} If it is a note of your own, call it `metadata.{column}`."
        raise PermanentFault(Code.INVALID_MANIFEST, message)
    return METADATA + column


def without_conflicts(values: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Returns a row's fields, or refuses it if two spellings of an option's name disagree."""
    fields: dict[str, Any] = {}
    for name, value in values:
        earlier = fields.get(name) if name in JOB_OPTIONS else None
        if earlier is None:
            fields[name] = value
        elif value is not None and value != earlier:
            raise bad_row(f"It has two values for {name!r}. Keep only one, such as `job.{name}`.")
    return fields


def with_notes(fields: dict[str, Any]) -> dict[str, Any]:
    """Moves each `metadata.NAME` into `metadata`."""
    own_names = [name for name in fields if name.startswith(METADATA)]
    notes = {name.removeprefix(METADATA): fields.pop(name) for name in own_names}
    if notes and fields.get("metadata") is None:
        fields["metadata"] = {}
    if notes and isinstance(fields["metadata"], dict):
        fields["metadata"] |= notes
    return fields
