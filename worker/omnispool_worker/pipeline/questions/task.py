"""Runs the `ask` task on media: decodes the inputs, asks the model, and builds the result."""

import asyncio
from contextlib import aclosing
from functools import partial

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import Notice, Result, Segment, Usage, WarningCode
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.pipeline.attempt import Attempt, task_group
from omnispool_worker.pipeline.questions.answer_generator import AnswerGenerator
from omnispool_worker.pipeline.questions.inputs import OpenInput, decode_scenes, inspect_input
from omnispool_worker.pipeline.questions.media_fitting import (
    ScenePlan,
    inputs_too_large,
    plan_one_input,
    plan_several_inputs,
)
from omnispool_worker.pipeline.questions.results import check_grammar, result_of
from omnispool_worker.pipeline.questions.sampling import Answer
from omnispool_worker.pipeline.task_output import TaskOutput
from omnispool_worker.pipeline.window_runner import WindowRunner, window_key


def family_of(attempt: Attempt) -> ChatFamily:
    """Returns the model's family, or raises if it cannot answer questions."""
    if not isinstance(attempt.family, ChatFamily):
        message = f"{attempt.spec.model} cannot answer questions."
        raise PermanentFault(Code.UNSUPPORTED_TASK, message)
    return attempt.family


async def read(attempt: Attempt) -> TaskOutput[Answer] | None:
    """Asks the question about the inputs, or about each window of a long input.

    Returns None if the input was split into stretches, which other steps will read.
    """
    family = family_of(attempt)
    generator = AnswerGenerator(attempt, family)
    if not attempt.work.step:
        await check_grammar(attempt)
    inputs = [
        await inspect_input(attempt, family, attempt.input_name(index), source)
        for index, source in enumerate(attempt.sources)
    ]
    if not inputs:
        answers = [await _ask_without_media(generator)]
    elif len(inputs) == 1:
        answers = await _ask_about_one(attempt, family, generator, inputs[0])
    else:
        answers = [await _ask_about_several(attempt, family, generator, inputs)]
    if inputs and inputs[0].finished is None:
        return None
    attempt.work.recorder.add_segments([], is_last=True)
    return TaskOutput[Answer](
        windows=answers,
        segments=attempt.work.recorder.segments,
        inputs=[item.finished.summary for item in inputs if item.finished],
        notices=[notice for item in inputs for notice in item.notices],
        shots=inputs[0].shots if inputs else None,
    )


async def conclude(attempt: Attempt, output: TaskOutput[Answer]) -> Result:
    """Builds the result, first combining the windows' answers if there are several."""
    spec, answers, warnings = attempt.spec, output.windows, output.notices
    if output.segments:
        message = (
            "The input is too long for one request, so it was asked about in "
            f"{len(answers)} parts. `segments` has their answers, and `text` was made from those."
        )
        warnings.append(Notice(code=WarningCode.ASKED_IN_WINDOWS, message=message))
        generator = AnswerGenerator(attempt, family_of(attempt))
        answers = [*answers, *await generator.combine(answers)]
    result = await result_of(attempt, answers[-1])
    result.language, result.inputs, result.segments = spec.language, output.inputs, output.segments
    result.duration = round(sum(summary.duration for summary in output.inputs), 3)
    result.warnings += [*warnings, *(notice for answer in answers for notice in answer.notices)]
    result.usage = sum((answer.usage for answer in answers), Usage())
    return result


async def _ask_without_media(generator: AnswerGenerator) -> Answer:
    if reason := await asyncio.to_thread(generator.excess, []):
        message = f"The messages make {reason}. Shorten them, or lower `max_tokens`."
        raise PermanentFault(Code.CONTEXT_EXCEEDED, message)
    return await generator.about_all([])


async def _ask_about_one(
    attempt: Attempt, family: ChatFamily, generator: AnswerGenerator, item: OpenInput
) -> list[Answer]:
    """Returns the answer if the input fits one request, or else a partial one for each part."""
    # Plan in a thread, since it tokenises a prompt that may be very long.
    plan = await asyncio.to_thread(plan_one_input, family, item.info, generator.excess)
    needs_windows = item.info.longer or item.info.seconds > plan.max_seconds
    splitting = await attempt.splitting() if needs_windows else None
    scenes = decode_scenes(attempt, family, item, plan, attempt.budgets.decode, splitting)

    async def release(is_about_a_window: bool, answer: Answer) -> list[Segment]:
        return [answer.segment] if is_about_a_window else []

    async with task_group() as group, aclosing(scenes):
        runner = WindowRunner(attempt.work.recorder, Answer, group)
        async for scene in scenes:
            key, work = None, partial(generator.about_all, [scene])
            if runner.tasks or not scene.last or attempt.work.step:
                key = await asyncio.to_thread(window_key, scene.start, scene.audio, *scene.pictures)
                work = partial(generator.about_window, scene)
            memory = await attempt.budgets.window(scene.size_bytes)
            attempt.work.recorder.estimate_length(scene.end - attempt.wanted.start, scene.progress)
            runner.add(key, scene.progress, memory, work, partial(release, key is not None))
            del scene, work
        attempt.work.on_decoded()
    return [task.result() for task in runner.tasks]


async def _ask_about_several(
    attempt: Attempt, family: ChatFamily, generator: AnswerGenerator, inputs: list[OpenInput]
) -> Answer:
    infos = {f"input {index}, {item.name}": item.info for index, item in enumerate(inputs)}
    detail = await asyncio.to_thread(plan_several_inputs, family, infos, generator.excess)
    scenes = []
    # Keep the decoder slot until the memory budget has admitted the decoded scenes. The number of
    # slots then limits how many jobs can wait with decoded media in memory.
    with await attempt.budgets.decoder():
        for item in inputs:
            plan = ScenePlan(detail, 1.5 * item.info.seconds + 5)
            decoded = decode_scenes(attempt, family, item, plan, attempt.decoders.run)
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
