"""Judging whether the words that a model gave can be all that a stretch of voice holds. Pure."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

import numpy as np

from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.pauses import main_pause, pauses
from omnispool_worker.media.audio.voice_detection import CERTAIN_VOICE
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.recognizers.prompted import Draft, Passage
from omnispool_worker.pipeline.transcription.segment_times import frames_of, untranscribed_stretches

# In letters for each second of clear voice. Readers and callers give 9 to 18, so a sentence that
# was said twice and written once gives under 8.
_USUAL_LETTERS, _FEW_LETTERS, _FAR_TOO_FEW_LETTERS = 12.5, 8, 4.5
_PAUSE_BETWEEN_TURNS_SECONDS, _MIN_REPLY_SECONDS = 0.6, 0.6
_LONG_SILENCE_SECONDS = 2
_OTHER_LEVEL = 4  # as a ratio of power
_SHARE_OF_THE_SPEAKERS_RATE = 0.7
_MIN_JUDGED_SECONDS, _SKIPPED_SENTENCE_SECONDS = 2, 2.5
_CLEAR_VOICE = 0.7
_MIN_ECHO_LETTERS = 10
_LOOSE_TIME_SECONDS = 0.6
# How many Latin letters take as long to say as one character of these scripts.
_LETTERS_A_CHARACTER = {
    "CJK": 3.5, "HANGUL": 2.5, "ETHIOPIC": 2, "HIRAGANA": 1.8, "KATAKANA": 1.8, "ARABIC": 1.3,
    "HEBREW": 1.3,
}  # fmt: skip
_LETTERS_A_DIGIT = 4


class Doubt(Enum):
    """Says why a stretch should be decoded again by itself."""

    FEW_WORDS = auto()  # as when a sentence that was said again is written once
    FAR_TOO_FEW_WORDS = auto()
    ECHO = auto()  # its words repeat the ones before, and may not have been said again
    WEAK_VOICE = auto()  # it may be music, and its words invented


@dataclass(frozen=True)
class Block:
    """Holds the spans between two pauses, so that they can be replaced without cutting a word."""

    frames: slice
    passages: list[Passage]
    doubt: Doubt | None


def letters(passages: list[Passage]) -> float:
    """Returns how long their text takes to say, counted in Latin letters for any script."""
    return sum(map(_letters_for, "".join(passage.text for passage in passages)))


@lru_cache(maxsize=8192)
def _letters_for(character: str) -> float:
    if character.isdigit():
        return _LETTERS_A_DIGIT
    if character.isascii():
        return float(character.isalpha())
    if unicodedata.category(character)[0] not in "LM":
        return 0
    return _LETTERS_A_CHARACTER.get(unicodedata.name(character, "").partition(" ")[0], 1)


def clear_voice_seconds(window: Window) -> float:
    """Returns how much of it is surely a voice, and not a laugh, a breath or a noise."""
    return int((window.voiced & (window.probabilities >= _CLEAR_VOICE)).sum()) * FRAME_SECONDS


def has_weak_voice(window: Window) -> bool:
    """Says whether the voice detector was seldom sure."""
    voice = window.probabilities[window.voiced]
    return bool(voice.size and np.median(voice) < CERTAIN_VOICE)


def has_far_too_few_words(window: Window, passages: list[Passage]) -> bool:
    """Says whether even the slowest speaker would have said more in this stretch."""
    seconds = clear_voice_seconds(window)
    return seconds >= _MIN_JUDGED_SECONDS and letters(passages) < _FAR_TOO_FEW_LETTERS * seconds


def skips_a_sentence(draft: Draft) -> bool:
    """Says whether so much has no words that the times of the rest cannot be trusted.

    Having skipped one sentence, Whisper may give its times to the next.
    """
    skipped = untranscribed_stretches(draft.window, draft.transcription, slice(None))
    return sum(map(clear_voice_seconds, skipped)) >= _SKIPPED_SENTENCE_SECONDS


def may_lack_an_utterance(draft: Draft) -> bool:
    """Says whether its voice pauses, and it has fewer words than most speakers would say."""
    is_sparse = letters(draft.passages) < _USUAL_LETTERS * clear_voice_seconds(draft.window)
    return is_sparse and main_pause(draft.window) is not None


def may_hold_two_takes(draft: Draft) -> bool:
    """Says whether a span with too few words bridges a pause as long as one between sentences."""
    passages = draft.passages
    return any(
        doubt and any(p.seconds >= _PAUSE_BETWEEN_TURNS_SECONDS for p in pauses(passage.window))
        for passage, doubt in zip(passages, _doubts(passages), strict=True)
    )


def blocks(draft: Draft) -> list[Block]:
    """Divides the draft's window at the pauses where a span ends, and judges each part."""
    window, passages = draft.window, draft.passages
    doubts = _doubts(passages)
    bounds = [frames_of(span, window) for span in draft.transcription.spans]
    places = [pause.frame for pause in pauses(window)]
    cuts = [(0, 0)]  # each is a frame, and the index of the first span after it
    for index, ((_, end), (start, _)) in enumerate(pairwise(bounds), 1):
        reach = _LOOSE_TIME_SECONDS / FRAME_SECONDS
        near = [p for p in places if end - reach <= p <= start + reach and p > cuts[-1][0]]
        # An echo comes of times that have drifted, so it is decoded again with its original.
        if near and doubts[index] is not Doubt.ECHO:
            cuts.append((min(near, key=lambda place: abs(place - end)), index))
    return [
        Block(
            slice(start, end), passages[first:after], next(filter(None, doubts[first:after]), None)
        )
        for (start, first), (end, after) in pairwise([*cuts, (len(window), len(passages))])
    ]


def _doubts(passages: list[Passage]) -> list[Doubt | None]:
    rates = {
        index: letters([passage]) / seconds
        for index, passage in enumerate(passages)
        if (seconds := clear_voice_seconds(passage.window)) >= _MIN_JUDGED_SECONDS
    }
    # Or all that a slow speaker says would be decoded twice.
    own_rate = max(rates.values()) if len(rates) > 2 else np.inf
    few = min(_FEW_LETTERS, _SHARE_OF_THE_SPEAKERS_RATE * own_rate)
    texts = [re.sub(r"\W", "", passage.text.casefold()) for passage in passages]
    doubts: list[Doubt | None] = []
    for index, passage in enumerate(passages):
        window, text = passage.window, texts[index]
        if has_far_too_few_words(window, [passage]):
            doubts.append(Doubt.FAR_TOO_FEW_WORDS)
        elif (rates.get(index, few) < few and pauses(window)) or (
            letters([passage]) < _USUAL_LETTERS * clear_voice_seconds(window)
            and _joins_two_turns(window)
        ):
            doubts.append(Doubt.FEW_WORDS)
        elif index and len(text) >= _MIN_ECHO_LETTERS and texts[index - 1].endswith(text):
            doubts.append(Doubt.ECHO)
        elif window.voiced_seconds >= _MIN_JUDGED_SECONDS and has_weak_voice(window):
            doubts.append(Doubt.WEAK_VOICE)
        else:
            doubts.append(None)
    return doubts


def _joins_two_turns(window: Window) -> bool:
    """A short turn is easily skipped, and takes too little time to show in the rate alone."""
    for pause in pauses(window):
        if pause.seconds >= _PAUSE_BETWEEN_TURNS_SECONDS:
            sides = (window[: pause.frame], window[pause.frame :])
            quiet, loud = sorted(
                float(np.square(side.frames[side.voiced]).mean()) for side in sides
            )
            is_apart = loud > _OTHER_LEVEL * quiet or pause.seconds > _LONG_SILENCE_SECONDS
            if is_apart and min(map(clear_voice_seconds, sides)) >= _MIN_REPLY_SECONDS:
                return True
    return False


def is_not_speech(draft: Draft) -> bool:
    """Says whether the model heard no language at all, as in music. Its words are then invented."""
    heard = draft.transcription
    likeliest = max(heard.language_probabilities.values(), default=1)
    if heard.no_speech_probability >= 0.4:
        return likeliest < 0.3
    return has_weak_voice(draft.window) and likeliest < 0.3
