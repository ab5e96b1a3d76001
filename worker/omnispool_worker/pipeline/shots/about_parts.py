"""Asks a question with `per` about each shot or interval, from its stored frames and its words."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal

from omnispool.errors import Code, PermanentFault
from omnispool.jobs.answer_schemas import parse_answer
from omnispool.schemas.results import (
    AnswerPart,
    Frame,
    Notice,
    QuestionAnswer,
    Result,
    Segment,
    Shot,
    Usage,
    WarningCode,
)
from omnispool.text import clock
from omnispool.transcripts.timeline import Speech, shot_at
from omnispool_worker.media.video.scenes import Scene
from omnispool_worker.pipeline.attempt import Attempt, all_of, task_group
from omnispool_worker.pipeline.finishing import abridged
from omnispool_worker.pipeline.questions.answer_generator import AnswerGenerator
from omnispool_worker.pipeline.questions.results import check_grammar
from omnispool_worker.pipeline.questions.sampling import Answer
from omnispool_worker.pipeline.questions.task import family_of
from omnispool_worker.pipeline.shots.collector import FRAMES_A_PART
from omnispool_worker.pipeline.shots.frames import decode_frame
from omnispool_worker.pipeline.window_runner import WindowRunner, window_key


@dataclass(frozen=True)
class Part:
    start: float
    end: float
    frames: list[Frame]


def parts_of(shots: list[Shot], per: Literal["shot"] | float) -> list[Part]:
    if per == "shot":
        return [Part(shot.start, shot.end, _spread(_frames_of(shot))) for shot in shots]
    start, end = shots[0].start, shots[-1].end
    if start == end:  # a multi-page image, whose shots have no duration
        return parts_of(shots, "shot")
    count = max(1, math.ceil((end - start) / per - 0.1))  # a sliver at the end joins the last part
    frames, parts = [frame for shot in shots for frame in _frames_of(shot)], []
    for times in pairwise([*(round(start + per * index, 3) for index in range(count)), end]):
        first, after = (bisect_left(frames, time, key=lambda frame: frame.time) for time in times)
        index = shot_at(shots, sum(times) / 2)
        of_its_shot = [] if index is None else _keyframe_of(shots[index])
        parts.append(Part(*times, _spread(frames[first:after]) or of_its_shot))
    return parts


def _keyframe_of(shot: Shot) -> list[Frame]:
    return [Frame(time=shot.keyframe_time, uri=shot.keyframe)] if shot.keyframe else []


def _frames_of(shot: Shot) -> list[Frame]:
    return sorted([*_keyframe_of(shot), *(shot.stills or [])], key=lambda frame: frame.time)


def _spread(frames: list[Frame]) -> list[Frame]:
    count = min(len(frames), FRAMES_A_PART)
    return [frames[(2 * index + 1) * len(frames) // (2 * count)] for index in range(count)]


async def ask_about_parts(
    attempt: Attempt, transcript: Result, per: Literal["shot"] | float
) -> QuestionAnswer:
    if not transcript.shots:
        message = "The recording has no pictures, so a question with `per` has nothing to see."
        raise PermanentFault(Code.UNSUPPORTED_INPUT, message)
    await check_grammar(attempt)
    parts, speech = parts_of(transcript.shots, per), Speech(transcript.segments)
    family, recorder = family_of(attempt), attempt.work.recorder
    generator = AnswerGenerator(attempt, family)
    size = family.details[0].frame_pixels, family.picture_multiple
    async with task_group() as group:
        runner = WindowRunner(recorder, Answer, group)
        for number, part in enumerate(parts, 1):
            attempt.allow_time_for(FRAMES_A_PART)
            key = window_key(part)
            frames = [] if key in recorder.checkpoints else part.frames
            pictures = await all_of([decode_frame(attempt, frame.uri, *size) for frame in frames])
            scene = Scene("image", part.start, part.end, pictures)
            work = partial(_ask, generator, scene, speech.between(part.start, part.end))
            memory = await attempt.budgets.window(scene.size_bytes)
            runner.add(key, number / len(parts), memory, work, _no_segments)
            del pictures, scene, work  # so that they are freed when `memory` is released
    answers = [task.result() for task in runner.tasks]
    answered = [await _as_a_part(attempt, answer) for answer in answers]
    return QuestionAnswer(
        text="\n".join(f"{clock(each.start)} {each.text}" for each in answered if each.text),
        parts=answered,
        model=attempt.entry.name,
        warnings=abridged([notice for answer in answers for notice in answer.notices]),
        usage=sum((answer.usage for answer in answers), Usage()),
    )


async def _no_segments(_answer: Answer) -> list[Segment]:
    return []


async def _ask(generator: AnswerGenerator, scene: Scene, said: str) -> Answer:
    answer = Answer(start=scene.start, end=scene.end)
    if not scene.pictures:
        _warn(answer, WarningCode.PICTURE_NOT_SEEN, "Its picture showed something that is hidden.")
        return answer
    try:
        await generator.about_part(scene, said, answer)
    except PermanentFault as fault:
        if fault.code != Code.INVALID_OUTPUT:
            raise
        _warn(answer, WarningCode.QUESTION_FAILED, fault.message)
    return answer


async def _as_a_part(attempt: Attempt, answer: Answer) -> AnswerPart:
    part = AnswerPart(start=answer.start, end=answer.end, text=answer.text or None)
    if part.text and (schema := attempt.spec.json_schema) is not None:
        try:
            parse = partial(parse_answer, part.text, schema)
            part.parsed = await attempt.budgets.use_limited_process(parse)
        except PermanentFault as fault:
            part.text = None
            _warn(answer, WarningCode.QUESTION_FAILED, fault.message)
    return part


def _warn(answer: Answer, code: WarningCode, cause: str) -> None:
    message = f"The part from {clock(answer.start)} has no answer. {cause}"
    answer.notices.append(Notice(code=code, message=message, start=answer.start, end=answer.end))
