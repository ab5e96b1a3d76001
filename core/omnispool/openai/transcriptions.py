"""Translates OpenAI's audio requests into jobs, and their results into OpenAI's replies."""

import json
import math
import zlib
from dataclasses import replace
from typing import Any

from omnispool.errors import Code, Refusal
from omnispool.formats.table import render
from omnispool.jobs.field_advice import advice_on_name
from omnispool.jobs.options import JOB_OPTIONS
from omnispool.jobs.validation import parse_model
from omnispool.models.languages import LANGUAGES
from omnispool.openai.calls import Call, media_at, unsupported
from omnispool.schemas.requests import JobOptions, Task
from omnispool.schemas.results import Result, Segment
from omnispool.text import join_phrases

RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
TEXT_FORMATS = {"text": "txt", "srt": "srt", "vtt": "vtt"}
GRANULARITIES = ("segment", "word")
DEFAULT_MODEL = "whisper-1"
NAMES_OF_THE_DEFAULT = (
    DEFAULT_MODEL, "gpt-transcribe", "gpt-4o-transcribe", "gpt-4o-transcribe-diarize",
    "gpt-4o-mini-transcribe", "gpt-4o-mini-transcribe-2025-03-20",
    "gpt-4o-mini-transcribe-2025-12-15",
)  # fmt: skip
LIST_FIELDS = ("keywords", "timestamp_granularities")

_STREAMED_FORMATS = ("json", "text", "diarized_json")
_OPENAI_FIELDS = ("prompt", "response_format", "stream", "chunking_strategy", *LIST_FIELDS)
# The transcription routes also accept omnispool's own job options, except `task`, which the route
# decides, and `prompt`, which in OpenAI's API is a hint for the recognizer.
_JOB_FIELDS = [name for name in JOB_OPTIONS if name not in ("task", "prompt")]


def check_field(name: str) -> None:
    """Refuses a field that is neither a supported OpenAI field nor a job option."""
    if name not in (*_OPENAI_FIELDS, *_JOB_FIELDS):
        supported = ", ".join(("model", "language", "languages", "temperature", *_OPENAI_FIELDS))
        advice = advice_on_name(name, (*_OPENAI_FIELDS, *_JOB_FIELDS))
        advice = advice or f"These are: {supported}, and a job's options."
        advice = advice.replace("`task: translate`", "/v1/audio/translations")
        raise unsupported(name, f"is not supported. {advice}")


def read_transcription(given: dict[str, Any], task: Task) -> Call:
    """Converts the fields of an audio request into a `Call` without media."""
    for name in given:
        check_field(name)
    if str(given.get("chunking_strategy") or "auto").lower() != "auto":
        raise unsupported("chunking_strategy", "may only be auto.")
    response_format = given.get("response_format") or "json"
    if response_format not in RESPONSE_FORMATS:
        raise unsupported("response_format", f"must be one of: {', '.join(RESPONSE_FORMATS)}.")
    if response_format == "diarized_json" and task != "transcribe":
        raise unsupported("response_format", "may be diarized_json only for a transcription.")
    fields = {name: value for name, value in given.items() if name in _JOB_FIELDS} | {"task": task}
    if fields.get("model") in NAMES_OF_THE_DEFAULT:
        del fields["model"]
    hints = [*_texts(given, "prompt"), *_texts(given, "hint"), ", ".join(_texts(given, "keywords"))]
    fields["hint"] = " ".join(hints).strip() or None
    if _wants_words(_texts(given, "timestamp_granularities"), response_format, task):
        fields["words"] = True
    if response_format == "verbose_json":
        fields["segment_details"] = True
    if response_format == "diarized_json":
        fields["speakers"] = True
    stream = _wants_stream(str(given.get("stream") or "false"), response_format)
    return Call(parse_model(JobOptions, fields), [], response_format, stream)


def read_transcription_line(body: dict[str, Any], task: Task) -> Call:
    """Converts the body of a batch's audio request, which names its file in `file_url`."""
    media = media_at(body.get("file_url"), "file_url")
    fields = {name: v for name, v in body.items() if name != "file_url" and v is not None}
    return replace(read_transcription(fields, task), media=[media])


def _texts(given: dict[str, Any], name: str) -> list[str]:
    value = given.get(name) or []
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise Refusal(Code.INVALID_REQUEST, f"`{name}` should be text.", param=name)
    return texts


def _wants_stream(written: str, response_format: str) -> bool:
    if written.lower() not in ("true", "false"):
        raise unsupported("stream", f"may be true or false, not {written[:50]!r}.")
    if written.lower() == "true" and response_format not in _STREAMED_FORMATS:
        raise unsupported("stream", f"needs one of the formats {', '.join(_STREAMED_FORMATS)}.")
    return written.lower() == "true"


def _wants_words(granularities: list[str], response_format: str, task: Task) -> bool:
    asked = {granularity.lower() for granularity in granularities}
    if not asked <= set(GRANULARITIES):
        raise unsupported("timestamp_granularities", "may hold only segment and word.")
    if "word" in asked and (response_format != "verbose_json" or task != "transcribe"):
        advice = "may hold word only for a transcription with `response_format` verbose_json."
        raise unsupported("timestamp_granularities", advice)
    return "word" in asked


def _segment(index: int, segment: Segment) -> dict[str, Any]:
    text = segment.text.encode()
    return {
        "id": index,
        "seek": round(segment.start * 100),
        "start": segment.start,
        "end": segment.end,
        "text": f" {segment.text}",  # clients join segments without adding spaces
        "compression_ratio": len(text) / len(zlib.compress(text)),
        **segment.model_dump(include={"speaker", "channel"}),
        **(segment.details.model_dump() if segment.details else {}),
    }


def _diarized_segment(index: int, segment: Segment) -> dict[str, Any]:
    fields = segment.model_dump(include={"start", "end", "text", "speaker"})
    return {"type": "transcript.text.segment", "id": f"seg_{index}", **fields}


def render_reply(result_json: str, task: Task, response_format: str, with_words: bool) -> bytes:
    """Renders a result as OpenAI's JSON reply.

    Batches need JSON whatever the format, so for `srt` and `vtt` the subtitles are put in `text`.
    """
    result = Result.model_validate_json(result_json)
    if response_format in ("srt", "vtt"):
        result.text = render(result, response_format).decode()
    reply: dict[str, Any] = {"text": result.text}
    if task == "transcribe":
        reply["usage"] = {"type": "duration", "seconds": math.ceil(result.duration)}
    if response_format == "diarized_json":
        reply |= {
            "task": task,
            "text": join_phrases([segment.text for segment in result.segments]),
            "duration": result.duration,
            "segments": [_diarized_segment(*numbered) for numbered in enumerate(result.segments)],
        }
    if with_words:
        reply["words"] = [
            word.model_dump(include={"word", "start", "end"})
            for segment in result.segments
            for word in segment.words or []
        ]
    if response_format == "verbose_json":
        language = "en" if task == "translate" else result.language
        reply |= {
            "task": task,
            "language": LANGUAGES.get(language or "", "unknown").lower(),
            "duration": result.duration,
            "segments": [_segment(*numbered) for numbered in enumerate(result.segments)],
        }
    reply |= result.model_dump(mode="json", include={"answers", "redactions", "speakers"})
    if result.warnings:
        reply["warnings"] = [warning.model_dump() for warning in result.warnings]
    return json.dumps(reply, ensure_ascii=False, separators=(",", ":")).encode()
