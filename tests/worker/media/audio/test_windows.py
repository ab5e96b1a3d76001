import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from omnispool_worker.media.audio.windows import MAX_SAMPLES, MIN_SAMPLES, WindowPacker
from tests.support.decoding import decode_speech
from tests.support.media import wav

# Alternating lengths of silence and of speech, in frames.
patterns = st.lists(st.tuples(st.integers(0, 1500), st.integers(3, 2000)), max_size=8)


def pack(pattern, block=128):
    voiced = np.array(
        [value for pause, talk in pattern for value in [0] * pause + [1] * talk], "f4"
    )
    # Each frame holds its own number, so that samples can be traced.
    frames = np.repeat(np.arange(len(voiced), dtype="f4")[:, None], 512, axis=1)
    packer, windows = WindowPacker(), []
    for at in range(0, len(voiced), block):
        windows += packer.feed(frames[at : at + block], voiced[at : at + block])
    return np.flatnonzero(voiced), [*windows, *packer.finish()]


@given(patterns, st.integers(20, 3000))
@example([], 128)
@example([(0, 937)], 128)
@example([(0, 938)], 128)
def test_windows_hold_all_speech_once_in_order_and_within_the_limits(pattern, block):
    speech, windows = pack(pattern, block)
    kept = [source for window in windows for source in window.sources]
    assert kept == sorted(set(kept))
    assert [s for window in windows for s in window.sources[window.voiced]] == list(speech)
    for window in windows:
        assert MIN_SAMPLES <= len(window.audio()) <= MAX_SAMPLES
        assert np.array_equal(window.frames[:, 0], window.sources)
        assert len(windows) == 1 or window.seconds >= 3
    assert kept == [source for window in pack(pattern, 1000)[1] for source in window.sources]


@given(st.integers(1, 1_500_000))
@example(1)
@example(320)
@example(40_640)
@example(480_000)
@example(480_001)
@example(960_001)
def test_a_file_of_any_length_reaches_the_model_sample_for_sample(length):
    samples = np.random.default_rng(length).uniform(0.1, 0.5, length).astype("f4")
    found = decode_speech(wav(samples, floats=True), voice_detection=False)
    audio = [speech.window.audio() for speech in found.windows]
    assert all(MIN_SAMPLES <= len(part) <= MAX_SAMPLES for part in audio)
    joined = np.concatenate(audio)
    assert np.array_equal(joined[:length], samples)
    assert not joined[length:].any()


def test_cuts_fall_in_pauses():
    _, windows = pack([(12, 170)] * 30)
    assert len(windows) > 5
    assert not any(window.voiced[:3].any() or window.voiced[-3:].any() for window in windows[:-1])


def test_a_late_short_pause_is_preferred_to_an_early_long_one():
    _, windows = pack([(0, 400), (40, 440), (8, 600)])
    assert 880 <= len(windows[0]) <= 888


def test_an_early_short_pause_is_preferred_to_a_cut_in_a_word():
    _, windows = pack([(0, 400), (4, 900)])
    assert 400 <= len(windows[0]) <= 404


def test_sparse_speech_is_packed_into_full_windows():
    _, windows = pack([(2000, 60)] * 20)
    assert len(windows) == 2
    assert windows[0].seconds > 27
