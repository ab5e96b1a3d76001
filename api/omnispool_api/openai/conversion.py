"""OpenAI's audio requests as our jobs, and our results as its replies."""

import json
import math
import zlib
from typing import Any, NamedTuple

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import parse_model
from omnispool.models.languages import LANGUAGES
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.requests import JobOptions, Task
from omnispool.schemas.results import Result, Segment
from omnispool.text import join_phrases

RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
GRANULARITIES = ("segment", "word")
DEFAULT_MODEL = "whisper-1"
# The name that code which asks for `diarized_json` already has.
_NAMES_OF_THE_DEFAULT = (DEFAULT_MODEL, "gpt-4o-transcribe-diarize")

# Options of which we have only one value. Any other is refused, never ignored.
_ONLY = {"chunking_strategy": "auto"}
_STREAMED_FORMATS = ("json", "text", "diarized_json")
# Failures that are ours and not the file's. Sending the request again starts a new run.
OUR_FAULTS = (
    Code.WORKER_LOST,
    Code.STORAGE_ERROR,
    Code.INTERNAL_ERROR,
    Code.ENGINE_ERROR,
    Code.HELPER_MODEL_UNAVAILABLE,
    Code.TIMEOUT,
)
_OURS = (
    "model", "language", "prompt", "temperature", "response_format", "keywords",
    "timestamp_granularities", "stream",
)  # fmt: skip


class ReplyOptions(NamedTuple):
    """Says how a request wants to be answered."""

    response_format: str
    stream: bool


def _unsupported(name: str, advice: str) -> Refusal:
    return Refusal(Code.UNSUPPORTED_OPTION, f"`{name}` {advice}", param=name, status=400)


def check_field(written: str) -> None:
    """Refuses a form field that OpenAI has and omnispool lacks."""
    name = written.partition("[")[0]
    if name not in (*_OURS, *_ONLY) or written.removesuffix("[]") != name:
        raise _unsupported(name, f"is not supported. These are: {', '.join([*_OURS, *_ONLY])}.")


def job_options(form: dict[str, list[str]], task: Task) -> tuple[JobOptions, ReplyOptions]:
    """Returns the job's options, and the kind of reply that the form asks for."""
    values = {name.removesuffix("[]"): list(filter(None, texts)) for name, texts in form.items()}
    for name, only in _ONLY.items():
        for value in values.get(name, []):
            if value.lower() != only:
                raise _unsupported(name, f"may only be {only}, not {value[:50]!r}.")
    last = {name: texts[-1] for name, texts in values.items() if texts}
    response_format = last.get("response_format", "json")
    if response_format not in RESPONSE_FORMATS:
        raise _unsupported("response_format", f"must be one of: {', '.join(RESPONSE_FORMATS)}.")
    if response_format == "diarized_json" and task != "transcribe":
        raise _unsupported("response_format", "may be diarized_json only for a transcription.")
    wants_words = _wants_words(values.get("timestamp_granularities", []), response_format, task)
    keywords = ", ".join(values.get("keywords", []))
    hint = " ".join([*values.get("prompt", []), keywords]).strip()
    fields = {
        "task": task,
        "model": None if last.get("model") in _NAMES_OF_THE_DEFAULT else last.get("model"),
        "language": last.get("language"),
        "hint": hint or None,
        "temperature": last.get("temperature"),
        "segment_details": response_format == "verbose_json",
        "words": wants_words or None,
        "speakers": response_format == "diarized_json",
    }
    stream = _wants_stream(last.get("stream", "false"), response_format)
    return parse_model(JobOptions, fields), ReplyOptions(response_format, stream)


def _wants_stream(written: str, response_format: str) -> bool:
    if written.lower() not in ("true", "false"):
        raise _unsupported("stream", f"may be true or false, not {written[:50]!r}.")
    if written.lower() == "true" and response_format not in _STREAMED_FORMATS:
        raise _unsupported("stream", f"needs one of the formats {', '.join(_STREAMED_FORMATS)}.")
    return written.lower() == "true"


def check_succeeded(job: JobSummary) -> None:
    """Refuses the request for an ended job that has no result."""
    if job.error:
        status = 500 if job.error.code in OUR_FAULTS else 400
        raise Refusal(job.error.code, job.error.message, param="file", status=status)
    if job.status != "succeeded":
        raise Refusal(Code.WRONG_STATUS, f"The job {job.id} was cancelled.", status=409)


def _wants_words(granularities: list[str], response_format: str, task: Task) -> bool:
    asked = {granularity.lower() for granularity in granularities}
    if not asked <= set(GRANULARITIES):
        raise _unsupported("timestamp_granularities", "may hold only segment and word.")
    if "word" in asked and (response_format != "verbose_json" or task != "transcribe"):
        advice = "may hold word only for a transcription with `response_format` verbose_json."
        raise _unsupported("timestamp_granularities", advice)
    return "word" in asked


def _segment(index: int, segment: Segment) -> dict[str, Any]:
    text = segment.text.encode()
    return {
        "id": index,
        "seek": round(segment.start * 100),
        "start": segment.start,
        "end": segment.end,
        "text": f" {segment.text}",  # with the space, as clients join these without one
        "compression_ratio": len(text) / len(zlib.compress(text)),
        **(segment.details.model_dump() if segment.details else {}),
    }


def _diarized_segment(index: int, segment: Segment) -> dict[str, Any]:
    fields = segment.model_dump(include={"start", "end", "text", "speaker"})
    return {"type": "transcript.text.segment", "id": f"seg_{index}", **fields}


def render_reply(result_json: str, task: Task, response_format: str, with_words: bool) -> bytes:
    """Renders a result as OpenAI's `json`, `verbose_json` or `diarized_json`."""
    result = Result.model_validate_json(result_json)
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
    if result.warnings:
        reply["warnings"] = [warning.model_dump() for warning in result.warnings]
    return json.dumps(reply, ensure_ascii=False, separators=(",", ":")).encode()
