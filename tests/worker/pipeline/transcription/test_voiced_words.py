from dataclasses import replace

import numpy as np
import pytest

from omnispool_worker.families.parakeet import TimedWord
from omnispool_worker.pipeline.transcription.recognizers.voiced_words import on_the_voice
from tests.support.listener import voice

# The voice pauses from 2 s to 2.8 s of the window, which is from 2 s to 20 s of the recording.
SOUND = voice((0, 2.4), (19.6, 22))
WINDOW = replace(SOUND, voiced=np.isin(SOUND.sources, voice((0, 2), (20, 22)).sources))


@pytest.mark.parametrize(
    ("text", "start", "end", "is_before"),
    [
        ("day.", 2.2, 2.5, True),
        ("uh,", 2.24, 2.48, False),
        ("well,", 2.0, 2.16, True),
        ("Okay.", 2.56, 2.72, False),
        ("you", 1.8, 2.6, True),
        ("No,", 2.2, 3.0, False),
        ("a", 2.6, 2.6, False),
    ],
)
def test_a_word_in_a_pause_goes_to_the_voice_on_one_side(text, start, end, is_before):
    said = [("first", 1.2, min(start, 2)), (text, start, end), ("last", max(end, 2.8), 3.5)]
    words = on_the_voice([TimedWord(*word, 1, [], []) for word in said], WINDOW)
    edges = [time for word in words for time in (word.start, word.end)]
    assert edges == sorted(edges)
    assert all(word.start < word.end for word in words)
    frames = WINDOW[WINDOW.frames_between(words[1].start, words[1].end)]
    assert frames.voiced.all()
    assert (frames.bounds[1] < 3) == (frames.bounds[0] < 3) == is_before
