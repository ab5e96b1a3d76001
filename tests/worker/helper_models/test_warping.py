from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omnispool_worker.helper_models.messages import Phrase
from omnispool_worker.helper_models.words.timing import time_words
from omnispool_worker.helper_models.words.warping import SpeltWord, place_words
from omnispool_worker.media.audio.windows import Window
from tests.support.media import noise


def window_of(*stretches):
    """From (first frame in the recording, frames, whether they are a voice)."""
    sources = np.concatenate([np.arange(first, first + count) for first, count, _ in stretches])
    voiced = np.concatenate([np.full(count, is_voice) for _, count, is_voice in stretches])
    frames = noise(len(sources) * 0.032).reshape(-1, 512) * voiced[:, None]
    return Window(frames, sources, voiced, voiced.astype("f4"))


def looking_at(steps, *ranges):
    attention = np.full((len(ranges), steps), 1e-4, "f4")
    for row, (first, end) in zip(attention, ranges, strict=True):
        row[first:end] = 1 / (end - first)
    return attention


def anywhere(count):
    return [SpeltWord(range(token, token + 1), 0, 1e6) for token in range(count)]


def test_times_are_the_recordings_across_silence_that_was_cut_out():
    window = window_of((0, 25, True), (25, 10, False), (1000, 15, False), (1015, 25, True))
    times = place_words(looking_at(120, (2, 20), (22, 40), (82, 120)), anywhere(3), window)
    assert np.ravel(times) == pytest.approx([0, 0.4, 0.4, 0.8, 32.48, 33.28], abs=0.07)


def test_sound_that_the_model_left_out_goes_to_no_word():
    times = place_words(
        looking_at(320, (2, 20), (280, 300)), anywhere(2), window_of((0, 200, True))
    )
    assert times[0][1] < 0.8 and times[1][0] > 5.4


def test_a_word_stays_near_the_times_that_the_engine_gave():
    attention = looking_at(320, (20, 30)) + 0.8 * looking_at(320, (250, 260))
    ((start, _),) = place_words(attention, [SpeltWord(range(1), 4.5, 6)], window_of((0, 200, True)))
    assert start == pytest.approx(4.9, abs=0.1)


@given(
    st.lists(st.tuples(st.integers(3, 40), st.integers(0, 2000)), min_size=1, max_size=4),
    st.integers(1, 80),
    st.integers(0, 99),
)
def test_whatever_the_attention_words_are_in_order_and_in_the_voice(speech, count, seed):
    stretches, voices, frame = [], [], 0
    for frames, cut_out in speech:
        stretches += [
            (frame, 13, False),
            (frame + 13, frames, True),
            (frame + 13 + frames, 13, False),
        ]
        voices.append(((frame + 13) * 0.032, (frame + 13 + frames) * 0.032))
        frame += 26 + frames + cut_out
    window = window_of(*stretches)
    attention = np.random.default_rng(seed).dirichlet(np.full(2 * len(window), 0.1), count)
    times = place_words(attention, anywhere(count), window)
    assert len(times) == count
    assert all(earlier <= later for earlier, later in pairwise(np.ravel(times)))
    for start, end in times:
        assert any(first - 0.03 <= start and end <= last + 0.1 for first, last in voices)


def test_a_faint_last_word_stays_with_its_sentence():
    window = window_of((0, 25, True), (25, 10, False), (200, 15, False), (215, 25, True))
    attention = looking_at(120, (2, 36), (82, 90), (92, 120))
    attention[1] = 0.1 * attention[1] + 0.02 * looking_at(120, (36, 42))[0]
    words = [SpeltWord(range(token, token + 1), 0, 9, token == 1) for token in range(3)]
    assert place_words(attention, words, window)[1][1] < 1


class AlignerOfOneTokenAWord:
    def __init__(self, attention):
        self._attention = attention

    def tokens_of(self, text):
        return [0] * len(text.split())

    def attention(self, audio, tokens, language):
        return self._attention


def test_a_number_is_timed_from_its_first_digit_to_its_last_across_pauses():
    window = window_of(
        (0, 50, True), (50, 25, False), (75, 25, True), (100, 25, False), (125, 50, True)
    )
    call, digits, now = (2, 40), [(42, 60), (62, 80), (122, 160), (202, 240)], (242, 280)
    aligner = AlignerOfOneTokenAWord(looking_at(280, call, *digits, now))
    times = time_words(aligner, window, [Phrase(["Call ", "41-5-9 ", "now"], 0, 6)], "en").times
    assert np.ravel(times) == pytest.approx([0, 0.8, 0.8, 4.8, 4.8, 5.6], abs=0.07)
