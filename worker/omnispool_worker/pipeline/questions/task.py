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
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder.messages import DecoderCommand, DecodingReport
from omnispool_worker.media.decoder.pool import Source
from omnispool_worker.media.video.scenes import DecodeScenes, InspectMedia, MediaInfo, Scene
from omnispool_worker.pipeline.attempt import Attempt, WindowRunner, task_group, window_key
from omnispool_worker.pipeline.questions.answer_generator import Answer, AnswerGenerator
from omnispool_worker.pipeline.questions.media_fitting import (
    ScenePlan,
    inputs_too_large,
    pixels_for,
    plan_one_input,
    plan_several_inputs,
)

# No model takes this much in one request, so a file need not be measured further.
_HORIZON_SECONDS = 3600


@dataclass
class _Input:
    name: MediaName
    source: Source
    info: MediaInfo
    notices: list[Notice]
    finished: DecodingReport | None = None


async def ask(attempt: Attempt) -> Result:
    """Answers the job's prompt about its inputs."""
    family, spec = attempt.family, attempt.spec
    if not isinstance(family, ChatFamily):
        raise PermanentFault(Code.UNSUPPORTED_TASK, f"{spec.model} cannot answer questions.")
    generator = AnswerGenerator(attempt, family)
    if spec.json_schema is not None:
        await attempt.budgets.use_helper(partial(check_grammar_cost, spec.json_schema))
    inputs = [
        await _inspect(attempt, family, attempt.input_name(index), source)
        for index, source in enumerate(attempt.sources)
    ]
    if len(inputs) == 1:
        answers = await _ask_about_one(attempt, family, generator, inputs[0])
    else:
        answers = [await _ask_about_several(attempt, family, generator, inputs)]

    window_answers = answers if len(answers) > 1 else []
    warnings = [notice for item in inputs for notice in item.notices]
    if window_answers:
        answers = [*window_answers, *await generator.combine(window_answers)]
        message = (
            "The input is too long for one request, so it was asked about in "
            f"{len(window_answers)} parts. `segments` has their answers, and `text` was made from "
            "those."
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
        segments=[window_answer.segment for window_answer in window_answers],
        warnings=[*warnings, *(notice for answer in answers for notice in answer.notices)],
        usage=sum((answer.usage for answer in answers), Usage()),
    )


async def _inspect(attempt: Attempt, family: ChatFamily, name: MediaName, source: Source) -> _Input:
    """What of the input this model can take in. What it cannot is refused or warned of."""
    model, modalities = attempt.entry.name, attempt.entry.modalities
    horizon = family.max_scene_seconds + 1 if len(attempt.spec.inputs) == 1 else _HORIZON_SECONDS
    wants_picture = "video" in modalities or "image" in modalities
    command = InspectMedia(name, attempt.limits, attempt.spec.audio_track, wants_picture, horizon)
    async with aclosing(attempt.budgets.decode(command, source)) as messages:
        (info,) = [message async for message in messages]
    notices = []
    if info.track is not None and "audio" not in modalities:
        info = replace(info, track=None)
        message = f"{model} takes no audio, so the sound of {name} was not heard."
        notices.append(Notice(code=WarningCode.SOUND_NOT_HEARD, message=message))
    if info.kind != "audio" and info.kind not in modalities:
        info = replace(info, shape=None)
        message = f"{model} takes no {info.kind}, so the picture of {name} was not seen."
        notices.append(Notice(code=WarningCode.PICTURE_NOT_SEEN, message=message))
    if info.track is None and info.shape is None:
        message = f"{name} ({info.kind}) has nothing that {model} takes: {', '.join(modalities)}."
        raise PermanentFault(Code.UNSUPPORTED_INPUT, message)
    return _Input(name, source, info, notices)


async def _scenes(
    attempt: Attempt,
    family: ChatFamily,
    item: _Input,
    plan: ScenePlan,
    decode: Callable[[DecoderCommand, Source], AsyncGenerator[Any]],
) -> AsyncGenerator[Scene]:
    command = DecodeScenes(
        item.name,
        attempt.limits,
        item.info.track,
        pixels_for(item.info, plan.detail),
        family.picture_step,
        plan.detail.per_second,
        plan.max_seconds,
        note_other_tracks=attempt.spec.audio_track is None,
    )
    async with aclosing(decode(command, item.source)) as messages:
        async for message in messages:
            if isinstance(message, DecodingReport):
                item.finished = message
                item.notices += message.notices
            elif message and (message.pictures or message.audio is not None):
                attempt.allow_time_for(message.end - message.start)
                yield message
            del message  # a scene is large, and may be done with long before the next comes


async def _ask_about_one(
    attempt: Attempt, family: ChatFamily, generator: AnswerGenerator, item: _Input
) -> list[Answer]:
    """One final answer if it is one scene; otherwise an answer for each."""
    # In a thread, because planning counts the tokens of a prompt that may be very long.
    plan = await asyncio.to_thread(plan_one_input, family, item.info, generator.excess)
    scenes = _scenes(attempt, family, item, plan, attempt.budgets.decode)
    async with task_group() as group, aclosing(scenes):
        runner = WindowRunner(attempt, Answer, group)
        async for scene in scenes:
            key, work = None, partial(generator.about_all, [scene])
            if runner.tasks or not scene.last:
                key = await asyncio.to_thread(window_key, scene.start, scene.audio, *scene.pictures)
                work = partial(generator.about_window, scene)
            runner.add(key, scene.progress, await attempt.budgets.window(scene.size_bytes), work)
            del scene, work
    return [task.result() for task in runner.tasks]


async def _ask_about_several(
    attempt: Attempt, family: ChatFamily, generator: AnswerGenerator, inputs: list[_Input]
) -> Answer:
    infos = {f"input {index}, {item.name}": item.info for index, item in enumerate(inputs)}
    detail = await asyncio.to_thread(plan_several_inputs, family, infos, generator.excess)
    scenes = []
    # One decoder for them all, which is kept until there is room for what it has decoded.
    with await attempt.budgets.decoder():
        for item in inputs:
            plan = ScenePlan(detail, 1.5 * item.info.seconds + 5)
            decoded = _scenes(attempt, family, item, plan, attempt.decoders.run)
            async with aclosing(decoded):
                async for scene in decoded:
                    if not scene.last:
                        raise inputs_too_large(
                            infos, f"more than was planned, as {item.name} is longer"
                        )
                    scenes.append(scene)
        memory = await attempt.budgets.window(sum(scene.size_bytes for scene in scenes))
    with memory:
        if reason := await asyncio.to_thread(generator.excess, scenes):
            raise inputs_too_large(infos, reason)
        return await generator.about_all(scenes)
