"""The `transcribe` and `translate` tasks."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any, ParamSpec, TypeVar

from omnispool.models.catalogue import HelperEntry
from omnispool.runtime.budgets import Held
from omnispool.schemas.results import Result, Segment
from omnispool.transcripts.text import text_of
from omnispool_worker.helper_models.weights import roles_for
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES
from omnispool_worker.media.audio.speech import DecodeSpeech, SpeechWindow
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.media.stretches import Stretch
from omnispool_worker.pipeline.attempt import Attempt, task_group
from omnispool_worker.pipeline.redaction.apply import check_languages
from omnispool_worker.pipeline.scripts.timing import apply_script
from omnispool_worker.pipeline.task_output import TaskOutput, check_range_was_inside
from omnispool_worker.pipeline.transcription.assembly import SegmentAssembler
from omnispool_worker.pipeline.transcription.handover import Handover, check_no_language_was_lacking
from omnispool_worker.pipeline.transcription.language_vote import LanguageVote
from omnispool_worker.pipeline.transcription.merging import WindowTranscript, merge
from omnispool_worker.pipeline.transcription.speakers import (
    name_channels,
    name_voices,
)
from omnispool_worker.pipeline.transcription.window_task import transcribe_window
from omnispool_worker.pipeline.voices.identifying import name_known_voices
from omnispool_worker.pipeline.window_runner import WindowRunner, window_key

P = ParamSpec("P")
T = TypeVar("T")

# A recording counts as long if less than this share of it is decoded after two windows.
_SHARE_IN_A_LONG_RECORDING = 0.25


async def read(attempt: Attempt) -> TaskOutput[WindowTranscript] | None:
    """Transcribes or translates the attempt's range, with its windows side by side.

    Returns None if the decoder has split the recording into stretches instead. Raises StepMoves if
    some of the speech is left to another model.
    """
    spec, recorder = attempt.spec, attempt.work.recorder
    helper_models = await _fetch_helper_models(attempt)
    if spec.language and spec.task == "transcribe":
        await check_languages(attempt, frozenset({spec.language}))
    command, report = await _decoder_command(attempt), None
    # The main language is chosen separately for each model, since a model that takes over gets only
    # the speech in languages that the first could not write.
    model, handover = attempt.entry.name, Handover(attempt.work.find_other_models)
    vote = LanguageVote(partial(attempt.work.get_or_set_shared_value, f"language on {model}"))
    # A long table of replacements is slow to prepare and to apply, so it runs in a thread.
    run = asyncio.to_thread if spec.replacements else _run_here
    assembler = await run(
        SegmentAssembler, spec, attempt.wanted.start, attempt.family.takes_language
    )

    async def release(settled_seconds: float, window: WindowTranscript) -> list[Segment]:
        return await run(assembler.add, window, settled_seconds)

    async with (
        task_group() as group,
        aclosing(attempt.budgets.decode(command, attempt.sources[0])) as messages,
    ):
        runner = WindowRunner(recorder, WindowTranscript, group, handover.takes)
        async for message in messages:
            if isinstance(message, Stretch):
                await attempt.add_step(message)
                continue
            if isinstance(message, DecodingReport):
                report = message
                continue
            window, index, key = message.window, len(runner.tasks), None
            attempt.allow_time_for(window.seconds)
            recorder.estimate_length(window.bounds[1] - attempt.wanted.start, message.progress)
            # A clip of one window gets no checkpoint, since there would be nothing to resume.
            if index or message.more_to_come or attempt.work.step:
                key = window_key(window.frames, window.sources, message.channel, *helper_models)
                if saved := recorder.checkpoints.get(key):
                    vote.cast(index, _ballot_of(saved, model), window.voiced_seconds)
            if index == 1 and _first_window_goes_alone(attempt, message):
                await vote.until_awaited_or(runner.tasks[0])
            # Waiting here for memory also pauses the decoder, which bounds what a job holds.
            memory = await attempt.budgets.window(window.frames.nbytes)
            work = partial(_transcribe, attempt, vote, index, message, memory)
            runner.add(
                key, message.progress, memory, work, partial(release, message.settled_seconds)
            )
            vote.windows_started = len(runner.tasks)
            # Drop these references, or the samples would stay allocated after `memory` is released.
            del message, window, work
        vote.close(len(runner.tasks))
        attempt.work.on_decoded()
    if handover.move:
        await recorder.flush()
        raise handover.move
    if report is None:
        return None
    if not attempt.work.step:
        check_range_was_inside(command.name, report)
    recorder.add_segments(await run(assembler.finish, report.summary.end), is_last=True)
    return TaskOutput[WindowTranscript](
        windows=[task.result().without_segments() for task in runner.tasks],
        segments=recorder.segments,
        inputs=[report.summary],
        notices=report.notices,
        skipped_seconds=report.skipped_seconds,
    )


async def _fetch_helper_models(attempt: Attempt) -> list[HelperEntry]:
    """Fetches the job's helper models first, so that one which is unavailable fails it at once.

    Returns the entries that go into a checkpoint's key. The aligner is left out, since only some
    speech models need it, and a step keeps its checkpoints when it moves to another model.
    """
    roles = roles_for(attempt.spec)
    if "alignment" in roles and (attempt.spec.script or not attempt.family.times_words):
        await attempt.model_helpers.weights("alignment")
    others = [role for role in roles if role != "alignment"]
    return [(await attempt.model_helpers.weights(role)).entry for role in others]


def _ballot_of(checkpoint: dict[str, Any], model: str) -> dict[str, float]:
    """Returns a saved window's language and confidence, or {} if another model transcribed it."""
    done = WindowTranscript.model_validate(checkpoint)
    if done.language and done.model in (None, model):
        return {done.language: done.language_confidence}
    return {}


async def _transcribe(
    attempt: Attempt, vote: LanguageVote, index: int, speech: SpeechWindow, memory: Held
) -> WindowTranscript:
    """Transcribes a window, and marks it and its segments as this model's."""
    transcript = await transcribe_window(attempt, vote, index, speech, memory)
    transcript.model, transcript.revision = attempt.entry.name, attempt.family.model.revision
    for segment in transcript.segments:
        segment.model = transcript.model
    return transcript


async def _run_here(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return function(*args, **kwargs)


async def _decoder_command(attempt: Attempt) -> DecodeSpeech:
    spec, earlier = attempt.spec, attempt.known_stretch
    return DecodeSpeech(
        attempt.input_name(0),
        attempt.limits,
        earlier.track if earlier else spec.audio_track,
        spec.channels == "split",
        spec.voice_detection,
        attempt.family.max_window_samples // FRAME_SAMPLES,
        attempt.wanted,
        await attempt.splitting(),
        track_was_chosen_for_the_job=spec.audio_track is None,
    )


def _first_window_goes_alone(attempt: Attempt, second: SpeechWindow) -> bool:
    """Says whether a long recording's other windows should wait for its first.

    On a CPU the first window would otherwise wait for a whole batch to be encoded, which delays a
    stream's first text.
    """
    is_long = bool(attempt.work.step) or second.progress < _SHARE_IN_A_LONG_RECORDING
    return is_long and attempt.opens_the_job and attempt.family.model.batches_slow_each_request


async def conclude(attempt: Attempt, output: TaskOutput[WindowTranscript]) -> Result:
    """Makes the result, and assigns speakers over the whole recording if the job asks for them."""
    spec, limits = attempt.spec, attempt.entry.thresholds
    if not output.segments:
        await check_no_language_was_lacking(attempt, output.windows)
    if not (spec.speakers or spec.speaker_names or spec.script):
        return merge(output, spec.language, limits)
    result = await asyncio.to_thread(merge, output, spec.language, limits)
    if spec.script:
        await asyncio.to_thread(apply_script, result, spec.script)
    if spec.tells_voices_apart:
        voices = [each.voices for each in output.windows if each.voices]
        await name_voices(attempt, result, voices)
        if spec.identify:
            await name_known_voices(attempt, result, voices)
    elif spec.speakers or spec.speaker_names:
        await asyncio.to_thread(name_channels, result, spec.speaker_names or [])
    result.text = text_of(result.segments)
    return result
