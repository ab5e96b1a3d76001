"""Adds a video's shots to a task's output, even if the video has no sound to transcribe."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.models.languages import LANGUAGES
from omnispool.schemas.results import Notice, Result, Shot, WarningCode
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.shots.collector import find_shots
from omnispool_worker.pipeline.task_output import TaskOutput, check_range_was_inside
from omnispool_worker.pipeline.transcription.text_languages import text_classifier

_SURE_OF_A_LANGUAGE = 0.99
# The language of on-screen text is detected only if the text has `_LEAST_LETTERS` letters or more,
# and only its first `_MOST_CHARACTERS` are read.
_LEAST_LETTERS, _MOST_CHARACTERS = 40, 20_000


async def read_with_shots(
    attempt: Attempt,
    read: Callable[[Attempt], Awaitable[TaskOutput[Any] | None]],
    output_type: type[TaskOutput[Any]],
) -> TaskOutput[Any] | None:
    if attempt.spec.screen_text:
        # Fetch the OCR model first, so that the job fails at once if it is missing.
        await attempt.model_helpers.weights("ocr")
    try:
        output = await read(attempt)
    except PermanentFault as fault:
        if fault.code != Code.NO_AUDIO:
            raise
        return await _read_without_sound(attempt, output_type)
    if output is not None and output.shots is None and (found := await find_shots(attempt)):
        output.shots, report = found
        output.notices += [notice for notice in report.notices if notice not in output.notices]
    return output


async def _read_without_sound(
    attempt: Attempt, output_type: type[TaskOutput[Any]]
) -> TaskOutput[Any] | None:
    found = await find_shots(attempt, await attempt.splitting())
    if found is None:
        return None
    shots, report = found
    if not attempt.work.step:
        check_range_was_inside(attempt.input_name(0), report)
    attempt.work.recorder.add_segments([], is_last=True)
    return output_type(
        windows=[], segments=[], inputs=[report.summary], notices=report.notices, shots=shots
    )


async def add_shots(attempt: Attempt, result: Result, output: TaskOutput[Any]) -> None:
    """Gives the result its shots. Without speech, the on-screen text decides the language."""
    if output.shots is None:
        return
    result.shots = output.shots.shots()
    written = " ".join(shot.text for shot in result.shots if shot.text)
    if result.language is None and not result.segments:
        result.language = await asyncio.to_thread(_language_of, written)
    if attempt.spec.screen_text and result.shots:
        await _check_can_read(attempt, result, result.shots)


async def _check_can_read(attempt: Attempt, result: Result, shots: list[Shot]) -> None:
    reader = (await attempt.model_helpers.weights("ocr")).entry
    if result.language not in reader.missing_languages:
        return
    message = (
        f"{reader.name} lacks the letters of {LANGUAGES[str(result.language)]}, so text on screen "
        "in that language was missed or misread. OMNISPOOL_OCR_MODEL chooses another model."
    )
    if attempt.spec.redact:
        message += " No keyframe was kept, since any might show what is hidden."
        for shot in shots:
            shot.keyframe = None
    result.warnings.append(Notice(code=WarningCode.PICTURE_NOT_SEEN, message=message))


def _language_of(text: str) -> str | None:
    if sum(map(str.isalpha, text)) < _LEAST_LETTERS:
        return None
    code, chance = text_classifier(tuple(LANGUAGES)).classify(text[:_MOST_CHARACTERS])
    return str(code) if chance >= _SURE_OF_A_LANGUAGE else None
