"""Getting all the words of one window, though a model may skip, loop, translate or invent."""

import re
from dataclasses import dataclass, field, replace

from omnispool.schemas.results import Notice, WarningCode
from omnispool_worker.media.audio.pauses import halves, main_pause
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import all_of
from omnispool_worker.pipeline.transcription.checks import (
    Block,
    Doubt,
    blocks,
    clear_voice_seconds,
    has_far_too_few_words,
    has_weak_voice,
    is_not_speech,
    letters,
    may_hold_two_takes,
    skips_a_sentence,
)
from omnispool_worker.pipeline.transcription.language_changes import stretches_by_language
from omnispool_worker.pipeline.transcription.languages import (
    NO_IDEA,
    SURE,
    believed_languages,
    count_as_one,
    heard_languages,
    in_best_language,
)
from omnispool_worker.pipeline.transcription.recognizers.prompted import Draft, Drafter, Passage
from omnispool_worker.pipeline.transcription.segment_times import untranscribed_stretches

RETRY_TEMPERATURES = (0.4, 0.8)
_MIN_SECONDS_TO_HALVE = 8
_MAX_DEPTH = 5
_MORE_LETTERS = 8
_MIN_SECONDS_TO_WARN, _MIN_SECONDS_OF_A_WORD = 1.5, 0.5
_GUESSING_LOGPROB = -1  # Whisper's own limit
_REPEATS = re.compile(r"(.{1,200}?)\1{4,}", re.DOTALL)


@dataclass
class Heard:
    """Holds what came of a stretch: its words, and what is wrong with them."""

    passages: list[Passage] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    language_confidence: float = 0

    def __add__(self, other: "Heard") -> "Heard":
        confidence = max(self.language_confidence, other.language_confidence)
        return Heard(self.passages + other.passages, self.notices + other.notices, confidence)


def _warning(code: WarningCode, window: Window, what: str) -> Heard:
    start, end = window.bounds
    message = f"The stretch from {start:.1f} s to {end:.1f} s {what}."
    return Heard(notices=[Notice(code=code, message=message, start=start, end=end)])


class WindowTranscriber:
    """Checks a draft, and decodes again in smaller stretches whatever it finds wanting."""

    def __init__(self, drafter: Drafter, main_language: str | None) -> None:
        self._drafter, self._main_language = drafter, main_language
        self._given_language = drafter.spec.language
        # Without voice detection, any sound counts as voice, and may well have no words.
        self._knows_voice = drafter.spec.voice_detection and drafter.family.is_recogniser

    async def complete(self, draft: Draft, depth: int = 0, *, may_be_mixed: bool = True) -> Heard:
        """Returns the words of the draft's whole stretch."""
        if self._knows_voice and is_not_speech(draft):
            return await self._without_words(draft, depth)
        if may_be_mixed and (stretches := await stretches_by_language(self._drafter, draft)):
            drafts = [self._drafter.draft(part, self._allowed(code)) for part, code in stretches]
            return await self._complete_each(await all_of(drafts), depth, may_be_mixed=False)
        believed = believed_languages(self._drafter, draft)
        if not self._given_language:
            draft = await in_best_language(self._drafter, draft, self._main_language)
        window, pause = draft.window, main_pause(draft.window)
        can_be_halved = pause or (depth == 0 and window.seconds >= _MIN_SECONDS_TO_HALVE)
        has_failed = not (draft.usable and draft.transcription.spans)
        has_failed |= bool(self._knows_voice and pause and skips_a_sentence(draft))
        if has_failed and can_be_halved and depth < _MAX_DEPTH:
            # Other bounds break most loops without guessing, and give each half its own room.
            drafts_again = await self._draft_each(halves(window, pause), draft)
            return await self._complete_each(drafts_again, depth, may_be_mixed)
        detects = self._drafter.family.detects_language
        heard = Heard(language_confidence=believed.get(draft.language or "", 0) if detects else 1)
        if not draft.usable:
            draft, problem = await self._retry_warmer(draft)
            heard += problem
        heard += self._other_language(draft)
        parts = (
            blocks(draft)
            if self._knows_voice
            else [Block(slice(0, len(window)), draft.passages, None)]
        )
        return sum(await all_of([self._settle(block, draft, depth) for block in parts]), heard)

    async def _draft_each(self, windows: list[Window], whole: Draft) -> list[Draft]:
        return await all_of([self._drafter.draft(window, whole.language) for window in windows])

    async def _complete_each(
        self, drafts: list[Draft], depth: int, may_be_mixed: bool = True
    ) -> Heard:
        parts = [self.complete(draft, depth + 1, may_be_mixed=may_be_mixed) for draft in drafts]
        return sum(await all_of(parts), Heard())

    async def _without_words(self, draft: Draft, depth: int) -> Heard:
        """Music may have hidden some speech beside it from the model."""
        window, pause = draft.window, main_pause(draft.window)
        parts = halves(window, pause) if pause and depth < _MAX_DEPTH else []
        if any(
            not has_weak_voice(part) and part.voiced_seconds >= _MIN_SECONDS_OF_A_WORD
            for part in parts
        ):
            return await self._complete_each(await self._draft_each(parts, draft), depth)
        if window.voiced_seconds < _MIN_SECONDS_OF_A_WORD:
            return Heard()
        what = "seems to be music or noise, and was not transcribed"
        return _warning(WarningCode.SOUND_SKIPPED, window, what)

    async def _settle(self, block: Block, draft: Draft, depth: int) -> Heard:
        if block.doubt and depth < _MAX_DEPTH and (again := await self._redo(block, draft, depth)):
            return again
        heard = Heard(block.passages)
        for passage in block.passages if self._knows_voice else []:
            heard += self._doubtful_words(passage)
        for stretch in untranscribed_stretches(draft.window, draft.transcription, block.frames):
            if draft.transcription.spans and depth < _MAX_DEPTH:
                heard += await self._complete_each(await self._draft_each([stretch], draft), depth)
            else:
                what = "has a voice for which the model gave no words"
                heard += _warning(WarningCode.SPEECH_NOT_TRANSCRIBED, stretch, what)
        return heard

    async def _redo(self, block: Block, draft: Draft, depth: int) -> Heard | None:
        """Returns the block's words from smaller stretches, unless those are no better."""
        window = draft.window[block.frames]
        pause, is_whole = main_pause(window), len(window) == len(draft.window)
        lacks_words = block.doubt in (Doubt.FEW_WORDS, Doubt.FAR_TOO_FEW_WORDS)
        if pause and (lacks_words or is_whole):
            parts = halves(window, pause)
        elif not is_whole and window.voiced.any():
            parts = [window]
        else:
            return None
        drafts = await self._draft_each(parts, draft)
        if block.doubt is not Doubt.FEW_WORDS:
            return await self._complete_each(drafts, depth)
        enough = letters(block.passages) + _MORE_LETTERS
        has_gained = sum(letters(each.passages) for each in drafts) >= enough
        if not has_gained and not any(map(may_hold_two_takes, drafts)):
            return None  # the speaker is only slow
        again = await self._complete_each(drafts, depth)
        return again if letters(again.passages) >= enough else None

    def _doubtful_words(self, passage: Passage) -> Heard:
        window = passage.window
        if has_far_too_few_words(window, [passage]):
            what = "has far fewer words than its voice suggests"
            return _warning(WarningCode.SPEECH_NOT_TRANSCRIBED, window, what)
        is_long = clear_voice_seconds(window) >= _MIN_SECONDS_TO_WARN
        if is_long and passage.mean_logprob < _GUESSING_LOGPROB:
            return _warning(WarningCode.UNCERTAIN_WORDS, window, "has words that the model guessed")
        return Heard()

    def _allowed(self, language: str) -> str | None:
        """Returns what to write speech in this language as. None leaves that to the model."""
        allowed = self._drafter.spec.languages or [language]
        return self._given_language or (language if language in allowed else None)

    def _other_language(self, draft: Draft) -> Heard:
        window, written = draft.window, draft.language
        top, chance = next(iter(heard_languages(self._drafter, draft).items()), (None, 1))
        if top is None or not draft.passages or window.voiced_seconds < _MIN_SECONDS_TO_WARN:
            return Heard()
        if chance < NO_IDEA and self._knows_voice:
            what = "is in no language that the model recognised, so its words may be wrong"
            return _warning(WarningCode.UNCERTAIN_WORDS, window, what)
        if chance < SURE or self._allowed(top) == top or count_as_one(self._drafter, top, written):
            return Heard()
        option = "leave `language` out" if self._given_language else "add it to `languages`"
        what = f"seems to be in {top!r}, but was written as {written!r}. To mend that, {option}"
        return _warning(WarningCode.OTHER_LANGUAGE, window, what)

    async def _retry_warmer(self, first: Draft) -> tuple[Draft, Heard]:
        window = first.window
        for temperature in RETRY_TEMPERATURES:
            draft = await self._drafter.draft(window, first.language, temperature=temperature)
            if draft.usable and draft.transcription.spans:
                return draft, Heard()
        if not first.loops:
            what = "ran out of tokens, so words are missing"
            return first, _warning(WarningCode.OUTPUT_CUT_OFF, window, what)
        what = "has text that repeats itself and may be wrong"
        warning = _warning(WarningCode.OUTPUT_LOOPED, window, what)
        if first.completion.finish == "stop":  # it ended by itself, so perhaps it was really said
            return first, warning
        spans = [replace(s, text=_REPEATS.sub(r"\1\1", s.text)) for s in first.transcription.spans]
        return replace(first, transcription=replace(first.transcription, spans=spans)), warning
