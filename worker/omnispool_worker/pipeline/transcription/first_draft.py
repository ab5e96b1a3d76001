"""A window's first draft, which may be made cheaply if nothing in it is doubtful."""

from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.drafts import Draft, Drafter
from omnispool_worker.pipeline.transcription.language_choice import has_clear_language
from omnispool_worker.pipeline.transcription.plausibility import blocks, is_not_speech
from omnispool_worker.pipeline.transcription.segment_times import untranscribed_stretches

_UNSURE_LOGPROB = -0.7
_PHRASE_TOKENS = 4


async def first_draft(drafter: Drafter, window: Window) -> Draft:
    """Whisper was trained on 30 s only, so every later check sees a draft of that or a sure one."""
    draft = await drafter.draft(window, drafter.spec.language, with_less_padding=True)
    if draft.is_fully_padded or not _is_doubtful(drafter, draft):
        return draft
    return await drafter.draft(window, drafter.spec.language)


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
