"""Measures of a sound and of its transcript, which several checks share."""

import unicodedata
import zlib
from functools import lru_cache

import numpy as np

from omnispool.models.thresholds import Thresholds
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.voice_detection import CERTAIN_VOICE
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognition

# How many Latin letters take as long to say as one character of these scripts.
_LETTERS_PER_CHARACTER = {
    "CJK": 3.5, "HANGUL": 2.5, "ETHIOPIC": 2, "HIRAGANA": 1.8, "KATAKANA": 1.8, "ARABIC": 1.3,
    "HEBREW": 1.3,
}  # fmt: skip
_LETTERS_PER_DIGIT = 4


def letters(passages: list[Passage]) -> float:
    """Returns how long the passages take to say, counted in Latin letters for any script."""
    return sum(map(_letters_for, "".join(passage.text for passage in passages)))


@lru_cache(maxsize=8192)
def _letters_for(character: str) -> float:
    if character.isdigit():
        return _LETTERS_PER_DIGIT
    if character.isascii():
        return float(character.isalpha())
    if unicodedata.category(character)[0] not in "LM":
        return 0
    return _LETTERS_PER_CHARACTER.get(unicodedata.name(character, "").partition(" ")[0], 1)


def clear_voice_seconds(window: Window, limits: Thresholds) -> float:
    """Returns how much of the sound is surely a voice, and not a laugh, a breath or a noise."""
    is_clear = window.voiced & (window.probabilities >= limits.clear_voice)
    return int(is_clear.sum()) * FRAME_SECONDS


def has_weak_voice(window: Window) -> bool:
    """Says whether the voice detector was unsure of most of what it took for voice."""
    voice = window.probabilities[window.voiced]
    return bool(voice.size and np.median(voice) < CERTAIN_VOICE)


def is_not_speech(recognition: Recognition, limits: Thresholds) -> bool:
    """Says whether the model heard no language, and it or the voice detector doubts the voice."""
    likeliest = max(recognition.language_probabilities.values(), default=1)
    return likeliest < limits.no_language and (
        recognition.no_speech_probability >= limits.no_speech or has_weak_voice(recognition.window)
    )


def loops(recognition: Recognition, limits: Thresholds) -> bool:
    """Says whether the engine stopped a loop, or the text mostly repeats itself."""
    text = " ".join(passage.text for passage in recognition.passages)
    # The text is measured in characters. In bytes, scripts with three bytes a character would
    # always compress well enough to look like a loop.
    compressed = len(zlib.compress(text.encode(errors="replace")))
    return recognition.finish == "repetition" or len(text) > limits.loop_compression * compressed


def ended_well(recognition: Recognition, limits: Thresholds) -> bool:
    """Says whether the model stopped by itself, and without looping."""
    return recognition.finish == "stop" and not loops(recognition, limits)
