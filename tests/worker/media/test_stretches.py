from itertools import pairwise

import numpy as np
import pytest

from omnispool_worker.media.audio.reader import AudioReader
from omnispool_worker.media.stretches import Splitting, deepest_pause, plan_stretches
from omnispool_worker.media.time_range import WHOLE_FILE, TimeRange
from omnispool_worker.samples import SENTENCES, speech_samples
from tests.support.decoding import decode_audio, open_media
from tests.support.media import RATE, encode, film, noise, silence, wav
from tests.worker.media.test_ranges import babble, counting, lateness, recorded

SHORT = Splitting(shortest_seconds=16, workers=2, least_seconds=64)


def plan(data, splitting=SHORT, wanted=WHOLE_FILE, track=0, uses_pictures=False):
    media = open_media(data, wanted=wanted)
    return list(filter(None, plan_stretches(media, track, splitting, uses_pictures)))


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("mp4", "aac"),
        ("mp3", "libmp3lame"),
        ("adts", "aac"),
    ],
)
@pytest.mark.lengthy
def test_the_stretches_are_the_whole_recording_once(container, codec):
    data = recorded(container, codec, babble(90))
    whole, stretches = decode_audio(data)[0], plan(data)
    assert len(stretches) >= 4
    assert [stretch.is_last for stretch in stretches] == [False] * (len(stretches) - 1) + [True]
    parts = [decode_audio(data, wanted=stretch.wanted) for stretch in stretches]
    for stretch, (part, warnings) in zip(stretches, parts, strict=True):
        assert lateness(part, whole, stretch.wanted.start) == pytest.approx(0, abs=0.001)
        assert warnings == {}
    # An MP3 that is entered midway keeps the padding of its last frame.
    assert sum(len(part) for part, _ in parts) == pytest.approx(len(whole), abs=80)


def test_a_late_stretch_of_an_mp3_is_read_without_what_lies_before_it():
    data = recorded("mp3", "libmp3lame", babble(30)) * 20
    *_, late, _ = plan(data, Splitting(30, 4, 30))
    file, reads = counting(data)
    assert len(decode_audio(file, wanted=late.wanted)[0]) > 20 * RATE
    assert sum(reads) < 0.3 * len(data)


def test_cuts_fall_between_sentences():
    takes = [speech_samples(name) for name in list(SENTENCES) * 10]
    padded = [np.concatenate([take, silence(0.4)]) for take in takes]
    sound = np.concatenate(padded)
    stretches = plan(wav(sound + noise(len(sound) / RATE, 0.003)))
    assert len(stretches) >= 4
    for stretch in stretches[1:]:
        cut = round(stretch.wanted.start * RATE)
        assert np.abs(sound[cut - RATE // 10 : cut + RATE // 10]).max() < 0.01


def test_a_pause_on_one_channel_is_none_while_the_other_speaks():
    talk = np.resize(np.trim_zeros(speech_samples("river")[RATE // 4 : -RATE // 2]), 16 * RATE)
    both = np.stack([talk, np.roll(talk, RATE // 2)], axis=1)
    both[2 * RATE : 8 * RATE, 0] = both[11 * RATE : 12 * RATE] = 0
    assert 11 < deepest_pause(both) * 0.032 < 12


def test_stretches_shrink_towards_the_end_and_stay_within_the_range():
    stretches = plan(wav(silence(900)), wanted=TimeRange(100, 800))
    assert (stretches[0].wanted.start, stretches[-1].wanted.end) == (100, 800)
    assert all(one.wanted.end == other.wanted.start for one, other in pairwise(stretches))
    lengths = [stretch.wanted.end - stretch.wanted.start for stretch in stretches]
    assert lengths[0] < 20 < 150 < lengths[1] < 170
    assert lengths[-1] < 30


def test_planning_goes_on_after_the_stretches_of_an_earlier_attempt():
    data = recorded("mp3", "libmp3lame", babble(90))
    _, second, *rest = plan(data)
    again = plan(data, Splitting(16, 2, 64, after=second))
    assert [(s.wanted.start, s.wanted.end) for s in again] == [
        (s.wanted.start, s.wanted.end) for s in rest
    ]
    part, _ = decode_audio(data, wanted=again[0].wanted)
    assert lateness(part, decode_audio(data)[0], second.wanted.end) == pytest.approx(0, abs=0.001)


def test_a_file_that_was_cut_off_ends_with_a_stretch_that_says_so():
    data = wav(babble(90))[: 2 * 50 * RATE]
    *_, last = plan(data)
    assert last.wanted.start < 50
    assert "truncated_media" in decode_audio(data, wanted=last.wanted)[1]


def test_a_silent_film_is_cut_too():
    assert len(plan(film(70), track=None, uses_pictures=True)) >= 3


@pytest.mark.parametrize("kind", ["short", "broadcast", "joined"])
def test_a_file_is_left_whole_if_it_is_short_or_cannot_be_sought(kind):
    make = {
        "short": lambda: wav(babble(60)),
        "broadcast": lambda: recorded("mpegts", "mp2", babble(90)),
        "joined": lambda: encode("flac", "flac", babble(90)) * 2,
    }
    assert plan(make[kind]()) == []


@pytest.mark.parametrize("container", ["flac", "ogg"])
def test_a_join_that_no_sample_shows_keeps_a_file_whole(container):
    # The second is as long as the first but far smaller, so its times overtake the first's.
    quiet = np.concatenate([silence(67), noise(3)])
    first, second = (encode(container, "flac", s, fflags="+bitexact") for s in (noise(70), quiet))
    assert plan(first)
    assert plan(first + second) == []


def test_a_film_is_not_cut_after_its_sound_unless_its_pictures_are_wanted():
    data = film(150, babble(30))
    assert plan(data)[-1].wanted.start < 30
    assert plan(data, uses_pictures=True)[-1].wanted.start > 100


def test_the_blocks_before_a_range_keep_no_sound_alive():
    media = open_media(wav(babble(30))[: 40 * RATE], wanted=TimeRange(25, 28))
    blocks = list(AudioReader(media, 0).blocks())
    assert blocks
    assert [block.base for block in blocks if block.base is not None] == []
