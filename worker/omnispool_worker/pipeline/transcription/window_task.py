"""All the work on one window: its language, its words, their spelling and times, and its voices."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from omnispool.runtime.budgets import Held
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.helper_models.messages import IdentifyLanguage, SpokenLanguage
from omnispool_worker.media.audio.speech import SpeechWindow
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import Attempt, all_of, task_group
from omnispool_worker.pipeline.transcription.findings import Criteria
from omnispool_worker.pipeline.transcription.language_vote import LanguageVote
from omnispool_worker.pipeline.transcription.languages import allowed_languages
from omnispool_worker.pipeline.transcription.measures import is_not_speech
from omnispool_worker.pipeline.transcription.merging import WindowTranscript
from omnispool_worker.pipeline.transcription.recognizer import Options, Passage, Recognition
from omnispool_worker.pipeline.transcription.recognizers import recognizer_for
from omnispool_worker.pipeline.transcription.segments import make_segments
from omnispool_worker.pipeline.transcription.speakers import find_window_voices
from omnispool_worker.pipeline.transcription.window_transcriber import WindowTranscriber

# Languages are identified one at a time. That is rare and quick, so it is not worth the memory of a
# second helper process.
_one_identification = asyncio.Lock()


async def transcribe_window(
    attempt: Attempt, vote: LanguageVote, index: int, speech: SpeechWindow, memory: Held
) -> WindowTranscript:
    """Returns the transcript of one window. `index` counts the attempt's windows from 0."""
    spec, family, window = attempt.spec, attempt.family, speech.window
    transcript = WindowTranscript(channel=speech.channel, voiced_seconds=window.voiced_seconds)

    async def generate(request: EngineRequest, audio_seconds: float) -> Completion:
        completion = await attempt.generate(request)
        transcript.count(completion, audio_seconds)
        return completion

    criteria = Criteria(
        spec,
        attempt.entry.thresholds,
        family.language_weights,
        voice_means_words=spec.voice_detection and family.is_recogniser,
        model_languages=attempt.entry.languages,
        takes_language=family.takes_language,
    )
    recognizer = recognizer_for(family, criteria, generate, partial(_identify_language, attempt))
    async with task_group() as group:
        voices = None
        if spec.tells_voices_apart:
            voices = group.create_task(find_window_voices(attempt, window))
        first = await recognizer.recognize(window, Options(spec.language, is_retry=False))
        if spec.language is None and family.detects_language:
            main = await _main_language(attempt, vote, index, first, criteria, memory)
            criteria = replace(criteria, main_language=main)
        transcriber = WindowTranscriber(recognizer, criteria)
        await transcriber.run(first)
        parts = _by_language(window, transcriber.passages)
        found = await all_of([make_segments(attempt, recognizer, *part) for part in parts])
    transcript.segments = [segment for segments in found for segment in segments]
    transcript.notices += transcriber.warnings
    unsupported = (each.unsupported_language for each in transcriber.recognitions)
    transcript.unsupported_language = next(filter(None, unsupported), None)
    transcript.voices = voices.result() if voices else None
    seconds: defaultdict[str, float] = defaultdict(float)
    for passage in transcriber.passages:
        transcript.scored_tokens += len(passage.logprobs)
        transcript.sum_of_logprobs += passage.mean_logprob * len(passage.logprobs)
        if passage.language:
            seconds[passage.language] += passage.window.voiced_seconds
    transcript.seconds_by_language = dict(seconds)
    transcript.language = max(seconds, key=seconds.__getitem__, default=None)
    if transcript.language and family.detects_language:
        transcript.language_confidence = max(
            allowed_languages(each, criteria).get(transcript.language, 0)
            for each in transcriber.recognitions
        )
    return transcript


async def _identify_language(attempt: Attempt, window: Window) -> SpokenLanguage:
    command = IdentifyLanguage(await attempt.model_helpers.weights("alignment"), window)
    async with _one_identification:
        spoken: SpokenLanguage = await attempt.ask_model_helper("align", command)
    return spoken


async def _main_language(
    attempt: Attempt,
    vote: LanguageVote,
    index: int,
    first: Recognition,
    criteria: Criteria,
    memory: Held,
) -> str | None:
    """Casts the window's vote for the recording's main language, and returns the outcome."""
    limits, seconds = criteria.thresholds, first.window.voiced_seconds
    chances = {} if is_not_speech(first, limits) else allowed_languages(first, criteria)
    vote.cast(index, chances, seconds)
    likeliest, chance = next(iter(chances.items()), (None, 0))
    is_sure = chance >= limits.sure_language and seconds >= limits.no_vote_seconds
    if is_sure and index == 0 and attempt.opens_the_job:
        return likeliest  # so that a stream's first text waits for no other window
    if vote.lacks_voters:
        # Release the memory before waiting. A window that has yet to vote may need it to start,
        # which would be a deadlock.
        memory.release()
    return await vote.winner()


def _by_language(window: Window, passages: list[Passage]) -> Iterator[tuple[Window, list[Passage]]]:
    """Yields each run of passages in one language, with its part of the window."""
    in_order = sorted(passages, key=lambda passage: int(passage.window.sources[0]))
    runs = [list(run) for _, run in groupby(in_order, key=lambda passage: passage.language)]
    for index, run in enumerate(runs):
        last = max(passage.window.sources[-1] for passage in run)
        start, end = np.searchsorted(window.sources, [run[0].window.sources[0], last + 1])
        yield window[start if index else 0 : end if index < len(runs) - 1 else None], run
