"""Rewording the API's messages for the dashboard, whose forms label the fields differently."""

import re

from markupsafe import Markup, escape

# The label that the forms give to each of the API's fields.
LABELS = {
    "model": "Model",
    "task": "Task",
    "language": "Language",
    "speakers": "Speakers",
    "channels": "By channel",
    "min_speakers": "Number of speakers",
    "max_speakers": "Number of speakers",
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
    "include": "Only names like",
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
}
# These phrases are replaced in order, before the fields' names are replaced by labels.
_PHRASES = {
    "Set `voice_detection` to false": "Tick `voice_detection`",
    "`channels: split`": "`channels`",
    "`speakers: true`": "`speakers`",
    "list the right ones in `languages`": "set `language`",
    "add it to `languages`": "set `language`",
    " Each segment has its own `language`.": "",
    "`segments` has their answers, and `text` was made from those.": "Their answers were combined.",
    "Submit it with a larger `timeout`.": "The API can give a job more time.",
    "Raise `max_tokens`.": "Ask for a shorter answer.",
    " of its `max_tokens`": " of its tokens",
    ", or lower `max_tokens`": "",
    " or lower `max_tokens`": "",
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
    "`watch` needs a `source`": "`watch` needs a folder",
    " that this key can see. Check the id.": ". It may have been erased.",
    " See /docs.": "",
}
_QUOTED = re.compile("`([^`]+)`")


def in_plain_words(message: str) -> str:
    return _QUOTED.sub(r"\1", _with_labels(message))


def as_prose(message: str) -> Markup:
    """Returns the reworded message as HTML, with any remaining backticks as <code>."""
    return Markup(_QUOTED.sub(r"<code>\1</code>", str(escape(_with_labels(message)))))


def _with_labels(message: str) -> str:
    for phrase, plain in _PHRASES.items():
        message = message.replace(phrase, plain)
    return _QUOTED.sub(
        lambda name: f"“{LABELS[name[1]]}”" if name[1] in LABELS else name[0], message
    )
