"""Pure functions that move a transducer's word times onto the voice.

The model lets a word run on into a pause, and may write a short one wholly inside it. Where a long
silence was cut out of that pause, an error of a few frames becomes one of many seconds.
"""

from dataclasses import replace

import numpy as np

from omnispool.words import ends_a_sentence
from omnispool_worker.families.parakeet import TimedWord
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.windows import Indices, Window

_FEWEST_FRAMES_OF_A_WORD = 2
# If the model times a word inside a pause, the word is this many times likelier to belong after the
# pause than before it. The odds are even for a sentence's last word, which is often timed late.
_ODDS_OF_BEING_EARLY = 3


def on_the_voice(words: list[TimedWord], window: Window) -> list[TimedWord]:
    """Returns the words in order, without overlaps, and with no silence at their ends."""
    voice = np.flatnonzero(window.voiced)
    if not voice.size:
        return words
    spans: list[list[int]] = []
    for word in words:
        first, after = _voiced_frames(word, voice)
        if spans:
            first = max(first, spans[-1][0] + _FEWEST_FRAMES_OF_A_WORD)
            spans[-1][1] = min(spans[-1][1], first)
        spans.append([first, max(after, first + _FEWEST_FRAMES_OF_A_WORD)])
    return [
        replace(word, start=first * FRAME_SECONDS, end=after * FRAME_SECONDS)
        for word, (first, after) in zip(words, spans, strict=True)
    ]


def _voiced_frames(word: TimedWord, voice: Indices) -> tuple[int, int]:
    """Returns the range of frames in which a word is voiced.

    A word that is timed wholly inside a pause is first moved to the voice before or after it.
    """
    first = round(word.start / FRAME_SECONDS)
    after = max(round(word.end / FRAME_SECONDS), first + 1)
    earlier, later = voice[voice < first], voice[voice >= after]
    if len(earlier) + len(later) == len(voice):
        odds = 1 if ends_a_sentence(word.text) else _ODDS_OF_BEING_EARLY
        late_by = first - earlier[-1] if earlier.size else np.inf
        early_by = later[0] + 1 - after if later.size else np.inf
        shift = earlier[-1] + 1 - after if odds * late_by < early_by else later[0] - first
        first, after = first + shift, after + shift
    own = voice[(voice >= first) & (voice < after)]
    return int(own[0]), int(own[-1]) + 1
