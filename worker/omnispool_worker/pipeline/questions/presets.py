"""The prompts and schemas behind a question's `preset`."""

from collections.abc import Sequence
from typing import Any

from omnispool.schemas.requests import JobSpec, Preset, Question
from omnispool.text import clock
from omnispool_worker.pipeline.questions.transcript_lines import Line

_PROMPTS: dict[Preset, str] = {
    "summary": "Summarise this recording in a few sentences, in the language that it is in.",
    "chapters": "Divide this recording into chapters, one for each topic. Give the time at which "
    "each begins, and a short title in the language of the recording.",
}
_MAX_CHAPTERS_PER_PIECE = 10
# The model may propose at most one chapter for every this many lines of the transcript.
_LINES_PER_CHAPTER = 4
_LONGEST_TITLE = 80


def spec_of_question(job: JobSpec, question: Question) -> JobSpec:
    return JobSpec(
        task="ask",
        model=question.model or "",
        base_models=job.base_models,
        inputs=[],
        prompt=_PROMPTS[question.preset] if question.preset else question.prompt,
        system=question.system,
        json_schema=question.json_schema,
        max_tokens=question.max_tokens,
        priority=job.priority,
        timeout=job.timeout,
    )


def chapters_schema(lines: Sequence[Line]) -> dict[str, Any]:
    """Returns a JSON schema in which a chapter can only start at the time of one of these lines."""
    chapter = _object(
        start={"enum": list(dict.fromkeys(clock(line.start) for line in lines))},
        title={"type": "string", "minLength": 1, "maxLength": _LONGEST_TITLE},
    )
    most = max(1, min(_MAX_CHAPTERS_PER_PIECE, len(lines) // _LINES_PER_CHAPTER))
    return _object(chapters={"type": "array", "items": chapter, "minItems": 1, "maxItems": most})


def _object(**properties: Any) -> dict[str, Any]:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | closed


def timed_chapters(chosen: list[dict[str, str]], lines: Sequence[Line]) -> list[dict[str, Any]]:
    """Sorts the model's chapters, merges repeats, and gives them times that cover all the lines."""
    start_of = {clock(line.start): line.start for line in reversed(lines)}
    titles = {start_of[each["start"]]: " ".join(each["title"].split()) for each in chosen[::-1]}
    chapters: list[dict[str, Any]] = []
    for start, title in sorted(titles.items()):
        if not chapters:
            chapters.append({"start": lines[0].start, "end": None, "title": title})
        elif title != chapters[-1]["title"]:
            chapters[-1]["end"] = start
            chapters.append({"start": start, "end": None, "title": title})
    chapters[-1]["end"] = max(line.end for line in lines)
    return chapters
