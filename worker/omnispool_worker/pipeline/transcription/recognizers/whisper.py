"""A window's first draft, which may be made cheaply if nothing in it is doubtful."""

from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.checks import (
    blocks,
    clear_voice_seconds,
    is_not_speech,
    may_lack_an_utterance,
)
from omnispool_worker.pipeline.transcription.languages import has_clear_language
from omnispool_worker.pipeline.transcription.recognizers.prompted import Draft, Drafter
from omnispool_worker.pipeline.transcription.segment_times import untranscribed_stretches

# Up to here Whisper mishears less if it need not give times, and its own segments are as long.
_MAX_SECONDS_WITHOUT_TIMES = 10
_MAX_UNCLEAR_SECONDS = 1
_UNSURE_LOGPROB = -0.7
_PHRASE_TOKENS = 4


async def first_draft(drafter: Drafter, window: Window) -> Draft:
    """Saves on padding and on times, and goes back to each if the draft shows a need for it."""
    saves_padding, saves_times = True, drafter.spec.voice_detection and _is_brief_speech(window)
    while True:
        draft = await drafter.draft(
            window,
            drafter.spec.language,
            with_less_padding=saves_padding,
            without_times=saves_times,
        )
        # Whisper was trained on 30 s only, so every later check sees a draft of that or a sure one.
        needs_padding = not draft.is_fully_padded and _is_doubtful(drafter, draft)
        # Only times can show which part of the voice got no words.
        needs_times = draft.skipped_times and may_lack_an_utterance(draft)
        if not (needs_padding or needs_times):
            return draft
        saves_padding = saves_padding and not needs_padding
        saves_times = saves_times and not needs_times


def _is_brief_speech(window: Window) -> bool:
    """The voice detector can time such a window, unless it may have taken music for a voice."""
    unclear_seconds = window.voiced_seconds - clear_voice_seconds(window)
    return window.seconds <= _MAX_SECONDS_WITHOUT_TIMES and unclear_seconds <= _MAX_UNCLEAR_SECONDS


def _is_doubtful(drafter: Drafter, draft: Draft) -> bool:
    return (
        not draft.usable
        or draft.mean_logprob is None
        or draft.mean_logprob < _UNSURE_LOGPROB
        or not has_clear_language(drafter, draft)
        or _repeats_a_phrase(draft)
        or is_not_speech(draft)
        or any(block.doubt for block in blocks(draft))
        or bool(untranscribed_stretches(draft.window, draft.transcription, slice(None)))
    )


def _repeats_a_phrase(draft: Draft) -> bool:
    """With little silence to end on, Whisper may confidently say a sentence again."""
    tokens = [token for passage in draft.passages for token in passage.token_ids]
    starts = range(len(tokens) - _PHRASE_TOKENS + 1)
    return len({tuple(tokens[at : at + _PHRASE_TOKENS]) for at in starts}) < len(starts)
