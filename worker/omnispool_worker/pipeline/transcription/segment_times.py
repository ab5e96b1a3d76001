"""Estimating segments' times from detected speech and pauses, for text without word times."""

from itertools import accumulate

import numpy as np

from omnispool.schemas.results import Segment
from omnispool.words import ends_a_phrase, ends_a_sentence, split_words
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.pauses import Pause, pauses
from omnispool_worker.media.audio.windows import BRIDGE_FRAMES, Indices, Window

# A cut between segments may move this far from its estimated time, to fall on punctuation.
_PUNCTUATION_PULL_SECONDS = 0.8
_MIN_PAUSE_IN_A_SENTENCE_SECONDS = 0.6


def voice_groups(part: Window) -> list[Indices]:
    """Returns the recording's frames that have the voice, in groups between removed silences."""
    frames = part.sources[part.voiced] if part.voiced.any() else part.sources
    return np.split(frames, np.flatnonzero(np.diff(frames) > BRIDGE_FRAMES) + 1)


def to_segments(part: Window, words: str) -> list[Segment]:
    """Times a text by the voice in its sound, with a new segment after each removed silence."""
    groups = voice_groups(part)
    return [
        Segment(
            start=round(int(group[0]) * FRAME_SECONDS, 3),
            end=round((int(group[-1]) + 1) * FRAME_SECONDS, 3),
            text=text,
        )
        for group, text in zip(groups, _divide_words(words, groups), strict=True)
        if text
    ]


def to_phrase_segments(part: Window, text: str) -> list[Segment]:
    """Works like `to_segments`, and also splits where the text's punctuation meets a pause."""
    phrases = filter(ends_a_phrase, accumulate(split_words(text)[:-1]))
    pause_after = {each: pause for each in phrases if (pause := _pause_after(each, text, part))}
    if not pause_after:
        return to_segments(part, text)
    first = next(iter(pause_after.values()))
    before, after = part[: first.frame], part[first.frame :]
    # Several punctuation marks may be near that pause. Cut at a sentence's end if there is one, and
    # otherwise at the nearest mark.
    expected_length = len(text) * before.voiced_seconds / part.voiced_seconds
    phrase = min(
        (each for each, pause in pause_after.items() if pause == first),
        key=lambda each: (not ends_a_sentence(each), abs(len(each) - expected_length)),
    )
    return to_segments(before, phrase) + to_phrase_segments(after, text[len(phrase) :])


def _pause_after(phrase: str, text: str, part: Window) -> Pause | None:
    """Returns the longest pause near where `phrase`, which opens `text`, should end."""
    expected = part.voiced_seconds * len(phrase) / len(text)
    near = [
        pause
        for pause in pauses(part)
        if abs(part[: pause.frame].voiced_seconds - expected) <= _PUNCTUATION_PULL_SECONDS
        and (ends_a_sentence(phrase) or pause.seconds >= _MIN_PAUSE_IN_A_SENTENCE_SECONDS)
    ]
    return max(near, key=lambda pause: pause.seconds, default=None)


def _divide_words(text: str, groups: list[Indices]) -> list[str]:
    """Splits the text into one part for each group of frames, in proportion to their lengths.

    A cut moves to punctuation if there is some nearby.
    """
    words = split_words(text)
    seconds = sum(map(len, groups)) * FRAME_SECONDS
    times = [seconds * length / len(text) for length in accumulate(map(len, words), initial=0)]
    natural = [True, *map(ends_a_phrase, words[:-1]), True]
    cuts = [0]
    for frames_before in accumulate(map(len, groups[:-1])):
        target = frames_before * FRAME_SECONDS
        costs = [
            abs(time - target) - _PUNCTUATION_PULL_SECONDS * is_natural
            for time, is_natural in zip(times, natural, strict=True)
        ]
        cuts.append(min(range(cuts[-1], len(times)), key=costs.__getitem__))
    return ["".join(words[a:b]).strip() for a, b in zip(cuts, [*cuts[1:], len(words)], strict=True)]
