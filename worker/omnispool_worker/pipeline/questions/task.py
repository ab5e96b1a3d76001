"""The `ask` task."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.jobs.answer_schemas import parse_answer
from omnispool.schemas.results import Notice, Result, Usage, WarningCode
from omnispool_worker.engine.grammars import check_grammar_cost
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.media.decoder.messages import Finished, Order
from omnispool_worker.media.decoder.pool import Source
from omnispool_worker.media.video.scenes import Scene, SceneOrder, Survey, SurveyOrder
from omnispool_worker.pipeline.attempt import Attempt, WindowRunner, task_group, window_key
from omnispool_worker.pipeline.questions.answer_generator import Answer, Asker
from omnispool_worker.pipeline.questions.media_fitting import (
    Plan,
    pixels_for,
    plan_one,
    plan_several,
    too_much,
)

# No model takes this much in one request, so a survey need not count further.
_HORIZON_SECONDS = 3600


@dataclass
class _Input:
    name: str
    source: Source
    survey: Survey
    notices: list[Notice]
    finished: Finished | None = None


async def ask(attempt: Attempt) -> Result:
    family, spec = attempt.family, attempt.spec
    if not isinstance(family, ChatFamily):
        raise PermanentFault(Code.UNSUPPORTED_TASK, f"{spec.model} cannot answer questions.")
    asker = Asker(attempt, family)
    if spec.json_schema is not None:
        await attempt.budgets.use_helper(partial(check_grammar_cost, spec.json_schema))
    inputs = [
        await _survey(attempt, family, attempt.input_name(index), source)
        for index, source in enumerate(attempt.sources)
    ]
    if len(inputs) == 1:
        answers = await _ask_about_one(attempt, family, asker, inputs[0])
    else:
        answers = [await _ask_about_several(attempt, family, asker, inputs)]

    parts = answers if len(answers) > 1 else []
    warnings = [notice for item in inputs for notice in item.notices]
    if parts:
        answers = [*parts, *await asker.combine(parts)]
        message = (
            f"The input is too long for one request, so it was asked about in {len(parts)} parts. "
            "`segments` has their answers, and `text` was made from those."
        )
        warnings.append(Notice(code=WarningCode.ASKED_IN_WINDOWS, message=message))
    summaries = [item.finished.summary for item in inputs if item.finished]
    text, parsed = answers[-1].text, None
    if spec.json_schema is not None:
        parsed = await attempt.budgets.use_helper(partial(parse_answer, text, spec.json_schema))
    return Result(
        text=text,
        parsed=parsed,
        language=spec.language,
        duration=round(sum(summary.duration for summary in summaries), 3),
        inputs=summaries,
        segments=[part.segment for part in parts],
        warnings=[*warnings, *(notice for answer in answers for notice in answer.notices)],
        usage=sum((answer.usage for answer in answers), Usage()),
    )


async def _survey(attempt: Attempt, family: ChatFamily, name: str, source: Source) -> _Input:
    """What of the input this model can take in. What it cannot is refused or warned of."""
    model, modalities = attempt.entry.name, attempt.entry.modalities
    horizon = family.max_scene_seconds + 1 if len(attempt.spec.inputs) == 1 else _HORIZON_SECONDS
    sees = "video" in modalities or "image" in modalities
    order = SurveyOrder(name, attempt.limits, attempt.spec.audio_track, sees, horizon)
    async with aclosing(attempt.budgets.decode(order, source)) as messages:
        (survey,) = [message async for message in messages]
    notices = []
    if survey.track is not None and "audio" not in modalities:
        survey = replace(survey, track=None)
        message = f"{model} takes no audio, so the sound of {name} was not heard."
        notices.append(Notice(code=WarningCode.SOUND_NOT_HEARD, message=message))
    if survey.kind != "audio" and survey.kind not in modalities:
        survey = replace(survey, shape=None)
        message = f"{model} takes no {survey.kind}, so the picture of {name} was not seen."
        notices.append(Notice(code=WarningCode.PICTURE_NOT_SEEN, message=message))
    if survey.track is None and survey.shape is None:
        message = f"{name} ({survey.kind}) has nothing that {model} takes: {', '.join(modalities)}."
        raise PermanentFault(Code.UNSUPPORTED_INPUT, message)
    return _Input(name, source, survey, notices)


async def _scenes(
    attempt: Attempt,
    family: ChatFamily,
    item: _Input,
    plan: Plan,
    decode: Callable[[Order, Source], AsyncGenerator[Any]],
) -> AsyncGenerator[Scene]:
    order = SceneOrder(
        item.name,
        attempt.limits,
        item.survey.track,
        pixels_for(item.survey, plan.detail),
        family.picture_step,
        plan.detail.per_second,
        plan.max_seconds,
        note_other_tracks=attempt.spec.audio_track is None,
    )
    async with aclosing(decode(order, item.source)) as messages:
        async for message in messages:
            if isinstance(message, Finished):
                item.finished = message
                item.notices += message.notices
            elif message and (message.pictures or message.audio is not None):
                attempt.allow_time_for(message.end - message.start)
                yield message
            del message  # a scene is large, and may be done with long before the next comes


async def _ask_about_one(
    attempt: Attempt, family: ChatFamily, asker: Asker, item: _Input
) -> list[Answer]:
    """One final answer if it is one scene; otherwise an answer for each."""
    # In a thread, because planning counts the tokens of a prompt that may be very long.
    plan = await asyncio.to_thread(plan_one, family, item.survey, asker.excess)
    scenes = _scenes(attempt, family, item, plan, attempt.budgets.decode)
    async with task_group() as group, aclosing(scenes):
        runner = WindowRunner(attempt, Answer, group)
        async for scene in scenes:
            key, work = None, partial(asker.about_all, [scene])
            if runner.tasks or not scene.last:
                key = await asyncio.to_thread(window_key, scene.start, scene.audio, *scene.pictures)
                work = partial(asker.about_part, scene)
            runner.add(key, scene.progress, await attempt.budgets.window(scene.size_bytes), work)
            del scene, work
    return [task.result() for task in runner.tasks]


async def _ask_about_several(
    attempt: Attempt, family: ChatFamily, asker: Asker, inputs: list[_Input]
) -> Answer:
    surveys = {f"input {index}, {item.name}": item.survey for index, item in enumerate(inputs)}
    detail = await asyncio.to_thread(plan_several, family, surveys, asker.excess)
    scenes = []
    # One decoder for them all, which is kept until there is room for what it has decoded.
    with await attempt.budgets.decoder():
        for item in inputs:
            plan = Plan(detail, 1.5 * item.survey.seconds + 5)
            decoded = _scenes(attempt, family, item, plan, attempt.decoders.run)
            async with aclosing(decoded):
                async for scene in decoded:
                    if not scene.last:
                        raise too_much(surveys, f"more than was planned, as {item.name} is longer")
                    scenes.append(scene)
        memory = await attempt.budgets.window(sum(scene.size_bytes for scene in scenes))
    with memory:
        if reason := await asyncio.to_thread(asker.excess, scenes):
            raise too_much(surveys, reason)
        return await asker.about_all(scenes)
