"""The `transcribe` and `translate` tasks."""

import asyncio
from contextlib import aclosing
from functools import partial

from omnispool.schemas.results import Result
from omnispool_worker.helper_models.weights import roles_for
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES
from omnispool_worker.media.audio.speech import DecodeSpeech
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.pipeline.attempt import Attempt, WindowRunner, task_group, window_key
from omnispool_worker.pipeline.transcription.language_vote import LanguageVote
from omnispool_worker.pipeline.transcription.merging import WindowTranscript, merge, text_of
from omnispool_worker.pipeline.transcription.replacements import replace_words
from omnispool_worker.pipeline.transcription.speakers import (
    name_channels,
    name_voices,
)
from omnispool_worker.pipeline.transcription.window_task import transcribe_window


async def transcribe(attempt: Attempt) -> Result:
    """Transcribes or translates the job's input, with its windows side by side."""
    spec = attempt.spec
    command = DecodeSpeech(
        attempt.input_name(0),
        attempt.limits,
        spec.audio_track,
        spec.channels == "split",
        spec.voice_detection,
        attempt.family.max_window_samples // FRAME_SAMPLES,
    )
    # Before any work, so that a model which cannot be had fails the job at once.
    helper_models = [(await attempt.model_helpers.weights(role)).entry for role in roles_for(spec)]
    vote = LanguageVote()
    async with (
        task_group() as group,
        aclosing(attempt.budgets.decode(command, attempt.sources[0])) as messages,
    ):
        runner = WindowRunner(attempt, WindowTranscript, group)
        async for message in messages:
            if isinstance(message, DecodingReport):
                finished = message
                continue
            window, index, key = message.window, len(runner.tasks), None
            attempt.allow_time_for(window.seconds)
            if index or message.more_to_come:  # a short clip has nothing to resume from
                key = window_key(window.frames, window.sources, message.channel, *helper_models)
                if saved := attempt.checkpoints.get(key):
                    language, confidence = saved["language"], saved["language_confidence"]
                    vote.cast(
                        index, {language: confidence} if language else {}, window.voiced_seconds
                    )
            # Waiting here holds the decoder back.
            memory = await attempt.budgets.window(window.frames.nbytes)
            work = partial(transcribe_window, attempt, vote, index, message, memory)
            runner.add(key, message.progress, memory, work)
            vote.windows_started = len(runner.tasks)
            del message, window, work  # or each job would keep a window that is no longer counted
        vote.close(len(runner.tasks))
    windows = [task.result() for task in runner.tasks]
    if not (helper_models or spec.speaker_names or spec.replacements):
        return merge(windows, finished, spec.language)
    result = await asyncio.to_thread(merge, windows, finished, spec.language)
    if spec.replacements:
        result.segments = await asyncio.to_thread(replace_words, result.segments, spec.replacements)
    await _tell_speakers(attempt, result, windows)
    result.text = text_of(result.segments)
    return result


async def _tell_speakers(attempt: Attempt, result: Result, windows: list[WindowTranscript]) -> None:
    spec = attempt.spec
    if spec.tells_voices_apart:
        await name_voices(attempt, result, [window.voices for window in windows if window.voices])
    elif spec.speakers or spec.speaker_names:
        await asyncio.to_thread(name_channels, result, spec.speaker_names or [])
