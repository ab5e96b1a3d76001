"""Rewording the API's messages for the dashboard, whose forms label the fields differently."""

import re

from markupsafe import Markup, escape

# The label that the forms give to each of the API's fields. Messages put those in backticks, and a
# user's own names, such as a manifest's columns, in plain quotes so that they are left alone.
LABELS = {
    "model": "Model",
    "task": "Task",
    "language": "Language",
    "speakers": "Speakers",
    "channels": "By channel",
    "min_speakers": "Fewest speakers",
    "max_speakers": "Most speakers",
    "languages": "Detect only among",
    "replacements": "Replace words",
    "system": "Instructions for the answer",
    "json_schema": "Shape of the answer",
    "max_tokens": "Longest answer",
    "per": "Seconds for each answer",
    "timeout": "Time limit",
    "speaker_names": "Names of the speakers",
    "words": "Time each word",
    "hint": "Names and terms to expect",
    "prompt": "Question",
    "questions": "Ask about the transcript",
    "shots": "Find shots and slides",
    "screen_text": "Read the text on screen",
    "embed": "Index for search by meaning and picture",
    "identify": "Name known voices",
    "script": "Your own script",
    "redact": "Hide",
    "redact_audio": "Silence it in a copy of the sound",
    "keep_upload": "Keep the unredacted upload",
    "start": "From second",
    "end": "To second",
    "audio_track": "Audio track",
    "voice_detection": "Transcribe all sound",
    "priority": "Priority",
    "name": "Name",
    "source": "Folder or manifest",
    "manifest": "Folder or manifest",
    # This box is no field of the API: it sends the folder as `manifest` and not as `source`.
    "is_data_set": "The folder holds a data set's Parquet or tar files",
    "include": "Only names like",
    "exclude": "Leave out names like",
    "sample": "Only a sample of",
    "columns": "Column of the media",
    "columns.media": "Column of the media",
    "columns.reference": "Column of the right text",
    "columns.id": "Column of the rows' ids",
    "subtitles.max_line_width": "Subtitles' width",
    "subtitles.max_lines": "Subtitles' lines",
    "templates": "Fill in {{column}} from each row",
    "clips": "Cut into clips for training",
    "output": "Write the results under",
    "formats": "Formats",
    "overwrite": "Replace files that have been changed",
    "watch": "Keep watching for new files",
    "dry_run": "Only count",
    "owner": "Owner",
    "admin": "Admin",
    "scope": "For a web page",
    "metrics": "Metrics",
    "sources": "May read only",
    "outputs": "May write",
    "requests_per_minute": "Requests a minute",
    "max_backlog": "Unfinished jobs",
    "max_priority": "Highest priority",
    "expires_at": "Expires on",
    "from": "From",
    "to": "To",
    "q": "Words",
}
# These phrases are replaced in order, before the fields' names are replaced by labels.
_PHRASES = {
    "Set `voice_detection` to false": "Tick `voice_detection`",
    "`channels: split`": "`channels`",
    "`speakers: true`": "`speakers`",
    'set `columns` to {"media": "uri"}': "set `columns` to uri",
    " Each segment has its own `language`.": "",
    "`segments` has their answers, and `text` was made from those.": "Their answers were combined.",
    "`transcribe` with": "a transcript with",
    "question with `per`": "question about each shot",
    "can `ask` with media": "can answer a question about a recording",
    "cannot `ask`": "cannot answer questions",
    "the `ask` task": "asking about a recording",
    "`ask`": "a question",
    "can `transcribe` with media": "can transcribe",
    "can `translate` with media": "can translate",
    "cannot `translate`": "cannot translate",
    "cannot `transcribe`": "cannot transcribe",
    "the `transcribe` task": "a transcript",
    "`transcribe` and `translate`": "a transcript or a translation",
    "`translate`": "a translation",
    "`scope: upload`": "`scope`",
    "a `source`": "a folder",
    "a `manifest`": "a manifest",
    "either `source` or `manifest`": "a folder or a manifest",
    "use `source` in place of `manifest`": "untick `is_data_set`",
    "Give them as the `manifest`": "In a new ingestion, tick `is_data_set`",
    " that this key can see. Check the id.": ". It may have been erased.",
    " See /docs.": "",
    "either a `prompt` or a `preset`": "a `prompt`",
}
# The API names a field by its path in the request, such as `job.questions.0.prompt`. This matches
# the prefixes and list indexes, which are removed to find the label.
_PLACE = re.compile(r"^(job\.)?(questions\.\d+\.)?|\.\d+(?=$|\.)")
_QUOTED = re.compile("`([^`]+)`")


def in_plain_words(message: str) -> str:
    return _QUOTED.sub(r"\1", _with_labels(message))


def as_prose(message: str) -> Markup:
    """Returns the reworded message as HTML, with any remaining backticks as <code>."""
    return Markup(_QUOTED.sub(r"<code>\1</code>", str(escape(_with_labels(message)))))


def _with_labels(message: str) -> str:
    for phrase, plain in _PHRASES.items():
        message = message.replace(phrase, plain)
    return _QUOTED.sub(_label_of, message)


def _label_of(quoted: re.Match[str]) -> str:
    # A quoted name followed by a colon is a field's path in a validation error, so reduce it to the
    # field's name. Elsewhere `job.NAME` may be a manifest's column, and is not shortened.
    is_refused = quoted.string.startswith(":", quoted.end())
    name = quoted[1]
    if is_refused and (name := _PLACE.sub("", name)) not in LABELS:
        name = name.partition(".")[0]
    return f"“{LABELS[name]}”" if name in LABELS else quoted[0]
