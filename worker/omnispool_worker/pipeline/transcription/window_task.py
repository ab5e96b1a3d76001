"""All the work on one window: its language, its words, their spelling and times, and its voices."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from omnispool.runtime.budgets import Held
from omnispool.schemas.results import Segment
from omnispool_worker.media.audio.speech import SpeechWindow
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import Attempt, all_of, task_group
from omnispool_worker.pipeline.transcription.checks import is_not_speech
from omnispool_worker.pipeline.transcription.language_vote import LanguageVote
from omnispool_worker.pipeline.transcription.languages import SURE, believed_languages
from omnispool_worker.pipeline.transcription.merging import WindowTranscript
from omnispool_worker.pipeline.transcription.recognizers.hints import respell
from omnispool_worker.pipeline.transcription.recognizers.prompted import Drafter, Passage
from omnispool_worker.pipeline.transcription.recognizers.whisper import first_draft
from omnispool_worker.pipeline.transcription.segment_times import to_phrase_segments, to_segments
from omnispool_worker.pipeline.transcription.segments import align_words, untimed_segment
from omnispool_worker.pipeline.transcription.speakers import find_window_voices
from omnispool_worker.pipeline.transcription.tokens import divided
from omnispool_worker.pipeline.transcription.window_transcriber import WindowTranscriber

_SECONDS_TO_NEED_NO_VOTE = 5


async def transcribe_window(
    attempt: Attempt, vote: LanguageVote, index: int, speech: SpeechWindow, memory: Held
) -> WindowTranscript:
    """Returns the transcript of the recording's window with this index."""
    spec, window = attempt.spec, speech.window
    transcript = WindowTranscript(channel=speech.channel, voiced_seconds=window.voiced_seconds)
    drafter = Drafter(attempt, transcript)
    async with task_group() as group:
        voices = None
        if spec.tells_voices_apart:
            voices = group.create_task(find_window_voices(attempt, window))
        draft, main_language = await first_draft(drafter, window), spec.language
        if main_language is None and attempt.family.detects_language:
            believed = {} if is_not_speech(draft) else believed_languages(drafter, draft)
            vote.cast(index, believed, window.voiced_seconds)
            likeliest, chance = next(iter(believed.items()), (None, 0))
            is_sure = chance >= SURE and window.voiced_seconds >= _SECONDS_TO_NEED_NO_VOTE
            if is_sure and index == 0 and attempt.opens_the_job:
                main_language = likeliest  # a stream's first text then waits for no other window
            else:
                if vote.lacks_voters:
                    memory.release()  # that window may need the room, and we will wait for it
                main_language = await vote.winner()
        heard = await WindowTranscriber(drafter, main_language).complete(draft)
        stretches = list(_by_language(window, heard.passages))
        found = await all_of([_segments(attempt, drafter, *stretch) for stretch in stretches])
    transcript.segments = [segment for segments in found for segment in segments]
    transcript.notices += heard.notices
    seconds: defaultdict[str, float] = defaultdict(float)
    for passage in heard.passages:
        if passage.language:
            seconds[passage.language] += passage.window.voiced_seconds
    transcript.seconds_by_language = dict(seconds)
    transcript.language = max(seconds, key=seconds.__getitem__, default=None)
    transcript.language_confidence = heard.language_confidence
    transcript.voices = voices.result() if voices else None
    return transcript


def _by_language(window: Window, passages: list[Passage]) -> Iterator[tuple[Window, list[Passage]]]:
    """Yields each run of passages in one language, with its part of the window."""
    in_order = sorted(passages, key=lambda passage: int(passage.window.sources[0]))
    runs = [list(run) for _, run in groupby(in_order, key=lambda passage: passage.language)]
    for index, run in enumerate(runs):
        last = max(passage.window.sources[-1] for passage in run)
        start, end = np.searchsorted(window.sources, [run[0].window.sources[0], last + 1])
        yield window[start if index else 0 : end if index < len(runs) - 1 else None], run


async def _segments(
    attempt: Attempt, drafter: Drafter, window: Window, passages: list[Passage]
) -> list[Segment]:
    spec, family, language = attempt.spec, attempt.family, passages[0].language
    if spec.hint and spec.hint.strip() and family.hint_may_cost_words:
        hinted = await drafter.draft(window, language, with_hint=True)
        passages = respell(passages, hinted.passages, spec.hint, family.text_of)
    segments = []
    for passage in passages:
        if spec.gives_words:
            own = [untimed_segment(passage, family)]
        elif passage.skipped_times:
            own = to_phrase_segments(passage.window, passage.text)
        else:
            own = to_segments(passage.window, passage.text)
        for segment in own:
            segment.language = language
        if spec.segment_details:
            pieces = divided(passage, [segment.text for segment in own], family.text_of)
            for segment, piece in zip(own, pieces, strict=True):
                segment.details = piece.details()
        segments += own
    return await align_words(attempt, window, segments, language) if spec.gives_words else segments
