"""The `transcribe` and `translate` tasks."""

import asyncio
from collections import defaultdict
from contextlib import aclosing
from functools import partial
from itertools import groupby

from omnispool.runtime.budgets import Grant
from omnispool.schemas.results import Notice, Result, Segment, Usage, WarningCode
from omnispool.text import join_phrases
from omnispool_worker.helper_models.weights import roles_for
from omnispool_worker.media.audio.speech import DecodeSpeech, SpeechWindow
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.pipeline.attempt import Attempt, WindowRunner, task_group, window_key
from omnispool_worker.pipeline.transcription.language_vote import LanguageVote
from omnispool_worker.pipeline.transcription.regrouping import interleave_channels
from omnispool_worker.pipeline.transcription.speakers import (
    find_window_voices,
    name_channels,
    name_voices,
)
from omnispool_worker.pipeline.transcription.window_transcriber import (
    WindowTranscriber,
    WindowTranscript,
)
from omnispool_worker.pipeline.transcription.word_times import align_words

_SURE_OF_LANGUAGE = 0.5


async def transcribe(attempt: Attempt) -> Result:
    """Transcribes or translates the job's input, with its windows side by side."""
    spec = attempt.spec
    command = DecodeSpeech(
        attempt.input_name(0),
        attempt.limits,
        spec.audio_track,
        spec.channels == "split",
        spec.voice_detection,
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
                    weight = saved["language_confidence"] * saved["voiced_seconds"]
                    vote.cast(index, saved["language"], weight)
            # Waiting here holds the decoder back.
            memory = await attempt.budgets.window(window.frames.nbytes)
            work = partial(_transcribe_window, attempt, vote, index, message, memory)
            runner.add(key, message.progress, memory, work)
            vote.windows_started = len(runner.tasks)
            del message, window, work  # or each job would keep a window that is no longer counted
        vote.close(len(runner.tasks))
    windows = [task.result() for task in runner.tasks]
    if not helper_models and not spec.speaker_names:
        return merge(windows, finished, spec.language)
    result = await asyncio.to_thread(merge, windows, finished, spec.language)
    await _tell_speakers(attempt, result, windows)
    return result


async def _tell_speakers(attempt: Attempt, result: Result, windows: list[WindowTranscript]) -> None:
    spec = attempt.spec
    if spec.tells_voices_apart:
        await name_voices(attempt, result, [window.voices for window in windows if window.voices])
    elif spec.speakers or spec.speaker_names:
        await asyncio.to_thread(name_channels, result, spec.speaker_names or [])
    result.text = _text(result.segments)


async def _transcribe_window(
    attempt: Attempt, vote: LanguageVote, index: int, speech: SpeechWindow, memory: Grant
) -> WindowTranscript:
    spec, window = attempt.spec, speech.window
    transcript = WindowTranscript(
        channel=speech.channel, language=spec.language, voiced_seconds=window.voiced_seconds
    )
    async with task_group() as group:
        voices = None
        if spec.tells_voices_apart:
            voices = group.create_task(find_window_voices(attempt, window))
        await _find_text(attempt, vote, index, window, memory, transcript)
        if spec.gives_words:
            transcript.segments = await align_words(
                attempt, window, transcript.segments, transcript.language
            )
    transcript.voices = voices.result() if voices else None
    return transcript


async def _find_text(
    attempt: Attempt,
    vote: LanguageVote,
    index: int,
    window: Window,
    memory: Grant,
    transcript: WindowTranscript,
) -> None:
    transcriber, draft = WindowTranscriber(attempt, transcript), None
    if transcript.language is None and attempt.family.detects_language:
        is_biased = attempt.spec.hint or attempt.spec.temperature
        draft = None if is_biased else await transcriber.draft(window)
        transcription = draft.transcription if draft else await transcriber.detect_language(window)
        if vote.lacks_voters:
            memory.release()  # that window may need the room, and we are about to wait for it
        transcript.language = await vote.language_for(index, transcription, window.voiced_seconds)
        if transcript.language == transcription.language:
            transcript.language_confidence = transcription.language_confidence
        else:
            transcript.language_confidence, draft = 0, None
    await transcriber.transcribe(window, draft)


def merge(
    windows: list[WindowTranscript], finished: DecodingReport, language: str | None
) -> Result:
    """Joins the windows' transcripts into one result, in the order of their times."""
    duration = finished.summary.duration
    segments = []
    for window in windows:
        for segment in window.segments:
            # The last window is padded, so its times may lie past the end.
            start, end = min(segment.start, duration), min(segment.end, duration)
            placed = {"start": start, "end": end, "channel": window.channel}
            segments.append(segment.model_copy(update=placed))
            for word in segment.words or []:
                word.start, word.end = min(word.start, duration), min(word.end, duration)
    segments.sort(key=lambda segment: segment.start)
    if any(segment.words and segment.channel for segment in segments):
        segments = interleave_channels(segments)
    warnings = [*finished.notices, *(notice for window in windows for notice in window.notices)]
    if not segments:
        warnings.insert(0, Notice(code=WarningCode.NO_SPEECH, message="No speech was found."))
    with_language = [window for window in windows if window.language and window.segments]
    if with_language:
        language, doubts = _main_language(with_language)
        warnings += doubts
    return Result(
        text=_text(segments),
        language=language,
        duration=duration,
        inputs=[finished.summary],
        segments=segments,
        warnings=warnings,
        usage=sum((window.usage for window in windows), Usage()),
    )


def _text(segments: list[Segment]) -> str:
    """With speakers or split channels, a line for each turn."""
    return "\n".join(
        ("" if label is None else f"[{label}] ") + join_phrases([segment.text for segment in turn])
        for label, turn in groupby(segments, key=lambda segment: segment.label)
    )


def _main_language(windows: list[WindowTranscript]) -> tuple[str | None, list[Notice]]:
    spoken: defaultdict[str | None, float] = defaultdict(float)
    for window in windows:
        spoken[window.language] += window.voiced_seconds
    languages = sorted(spoken, key=spoken.__getitem__, reverse=True)
    if len(languages) > 1:
        durations = ", ".join(f"{code} ({spoken[code]:.0f} s)" for code in languages)
        message = f"Several languages were heard: {durations}. Set `language` to hold to one."
        return languages[0], [Notice(code=WarningCode.MIXED_LANGUAGES, message=message)]
    if max(window.language_confidence for window in windows) < _SURE_OF_LANGUAGE:
        message = f"The model is unsure that this is {languages[0]!r}. Set `language` if you know."
        return languages[0], [Notice(code=WarningCode.UNCERTAIN_LANGUAGE, message=message)]
    return languages[0], []
