"""Mending an unsure window's words by decoding it again, after the text of the windows before.

With that text Whisper mishears less, but it skips speech that repeats it, often with no sign. So
the first draft is made without it and decides where words are. The second only says which.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from omnispool_worker.pipeline.transcription.drafts import Draft, Drafter, Passage
from omnispool_worker.pipeline.transcription.passage_words import (
    Word,
    differences,
    spelt,
    with_words,
)
from omnispool_worker.pipeline.transcription.plausibility import is_not_speech
from omnispool_worker.pipeline.transcription.previous_text import (
    Handover,
    PreviousText,
    tokens_before,
)

_SURE_LOGPROB = -0.25
# Two hearings of one sound are about as long.
_MOST_LETTERS_APART, _LEAST_SHARE_OF_THE_LONGER = 10, 0.5
_LEAST_SHARE_AGREED = 0.5


def text_for_next_window(drafter: Drafter, draft: Draft) -> PreviousText | None:
    """Returns what the next window may go by, if it could get a second opinion."""
    is_wanted = drafter.family.gives_second_opinions and drafter.spec.task == "transcribe"
    if not (is_wanted and draft.usable and draft.passages) or is_not_speech(draft):
        return None
    return PreviousText(token_ids=draft.completion.token_ids, language=draft.language)


async def with_second_opinion(
    drafter: Drafter, draft: Draft, before: Sequence[Handover]
) -> list[Passage]:
    """Returns the draft's passages, mended if it was unsure and the text before it may help."""
    is_sure = (draft.mean_logprob or 0) >= _SURE_LOGPROB
    earlier_tokens = [] if is_sure else await tokens_before(before, draft.language)
    if not earlier_tokens:
        return draft.passages
    second = await drafter.draft(
        draft.window,
        draft.language,
        # With the same padding, an engine on a CPU still has its encoding.
        with_less_padding=not draft.is_fully_padded,
        after_tokens=earlier_tokens,
    )
    return mended(draft.passages, second.passages if second.usable else [], drafter.family.text_of)


def mended(
    first: list[Passage], second: list[Passage], text_of: Callable[[list[int]], str]
) -> list[Passage]:
    """Takes the second's words where it heard others, but not where it heard more or none."""
    steps = differences(first, second, text_of)
    agreed = sum(len(old) for action, old, _ in steps if action == "equal")
    if agreed <= _LEAST_SHARE_AGREED * sum(len(old) for _, old, _ in steps):
        return first
    words: list[Word] = []
    for action, old, new in steps:
        # Also where they agree, so that a sentence has its punctuation from one of them.
        is_taken = action == "equal" or (action == "replace" and _may_be_one_sound(old, new))
        words += _in_place_of(old, new) if is_taken else old
    return with_words(first, words, text_of)


def _may_be_one_sound(old: list[Word], new: list[Word]) -> bool:
    shorter, longer = sorted(len(spelt(words)) for words in (old, new))
    is_as_long = shorter >= max(_LEAST_SHARE_OF_THE_LONGER * longer, longer - _MOST_LETTERS_APART)
    # Or it would be unknown which passage, and so which time, each new word has.
    return is_as_long and (len(old) == len(new) or old[0].passage == old[-1].passage)


def _in_place_of(old: list[Word], new: list[Word]) -> list[Word]:
    places = old if len(old) == len(new) else [old[0]] * len(new)
    return [replace(word, passage=place.passage) for word, place in zip(new, places, strict=True)]
