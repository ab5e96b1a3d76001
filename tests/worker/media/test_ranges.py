"""A range holds the same sound and pictures as that stretch of a full decode, and costs less."""

import csv
import re
from functools import cache

import numpy as np
import pytest
from scipy.signal import correlate

from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.time_range import TimeRange
from omnispool_worker.media.video.reader import VideoReader
from tests.support.decoding import decode_audio, decode_pictures, decode_speech, open_media
from tests.support.media import RATE, SHARED, Muxer, encode, film, needs_recordings, tone, wav

ENCODINGS = [
    ("wav", "pcm_s16le"), ("wav", "adpcm_ima_wav"), ("aiff", "pcm_s16be"), ("caf", "alac"),
    ("flac", "flac"), ("ogg", "libopus"), ("ogg", "flac"), ("mp4", "aac"), ("matroska", "aac"),
    ("webm", "libopus"), ("mp3", "libmp3lame"), ("adts", "aac"), ("asf", "wmav2"),
    ("avi", "libmp3lame"), ("flv", "aac"), ("wv", "wavpack"), ("mpegts", "mp2"),
]  # fmt: skip


@cache
def babble(seconds, seed=1):
    """Noise that is low enough in pitch for any codec, and like itself at no other time."""
    knots = np.random.default_rng(seed).normal(0, 0.15, seconds * 1000 + 1)
    return np.interp(np.arange(seconds * RATE) / 16, np.arange(len(knots)), knots).astype("f4")


def recorded(container, codec, sound):
    muxer = Muxer(container)
    muxer.audio(codec, sound).bit_rate = 48_000
    return muxer.finish()


def lateness(part, whole, start):
    """By how many seconds the part lies after `start` in the whole."""
    found = correlate(whole, part, "full").argmax() - len(part) + 1
    return found / RATE - start


def counting(data):
    """A file, and the size of each read of it."""
    reads = []

    def fetch(offset, length):
        reads.append(length)
        return data[offset : offset + length]

    return BlockFile(len(data), fetch), reads


@pytest.mark.parametrize(("container", "codec"), ENCODINGS)
@pytest.mark.lengthy
def test_a_range_is_that_stretch_of_a_full_decode(container, codec):
    data = recorded(container, codec, babble(30))
    whole, _ = decode_audio(data)
    for start, end in [(0, 2.5), (0.7, 3), (1.3, 4), (17.31, 20), (28, None), (28, 99)]:
        part, warnings = decode_audio(data, wanted=TimeRange(start, end))
        assert lateness(part, whole, start) == pytest.approx(0, abs=0.01), start
        length = min(end or 99, len(whole) / RATE) - start
        assert len(part) / RATE == pytest.approx(length, abs=0.01), start
        assert warnings == {}


def shared_formats():
    path = SHARED / "formats/expected.tsv"
    rows = csv.DictReader(path.read_text().splitlines(), delimiter="\t") if path.exists() else []
    return [row["file"] for row in rows if row["has_audio"] == "yes"]


@needs_recordings
@pytest.mark.parametrize("name", shared_formats())
def test_a_range_of_a_real_file_lies_within_50_ms(name):
    data = (SHARED / "formats" / name).read_bytes()
    whole, _ = decode_audio(data)
    seconds = len(whole) / RATE
    for start in (0.3 * seconds, 0.7 * seconds):
        part, _ = decode_audio(data, wanted=TimeRange(start, 0.95 * seconds))
        assert len(part) / RATE == pytest.approx(0.95 * seconds - start, abs=0.05)
        # By distance and not by correlation, since some of these files hold a steady tone.
        first = max(0, round((start - 0.05) * RATE))
        near = np.pad(whole[first : first + len(part) + RATE // 10], (0, RATE // 10))
        energies = np.convolve(near**2, np.ones(len(part)), "valid")
        distances = energies - 2 * correlate(near, part, "valid") + part @ part
        assert distances[: RATE // 10].min() <= 0.1 * (part @ part) + 1e-6


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("flac", "flac"),
        ("ogg", "flac"),
        ("wav", "pcm_s16le"),
        ("mp4", "alac"),
        ("mp3", "libmp3lame"),
    ],
)
@pytest.mark.parametrize("lengths", [(20, 20), (5, 35), (35, 5)], ids=str)
def test_a_range_of_files_joined_end_to_end_counts_through_both(container, codec, lengths):
    data = b"".join(recorded(container, codec, babble(n, seed)) for seed, n in enumerate(lengths))
    whole, _ = decode_audio(data)
    for start in (3, 15, 37):
        part, _ = decode_audio(data, wanted=TimeRange(start, start + 1.5))
        assert lateness(part, whole, start) == pytest.approx(0, abs=0.01), start


@pytest.mark.parametrize("container", ["flac", "ogg"])
@pytest.mark.parametrize("lengths", [(3, 60), (60, 1), (30,) * 9], ids=str)
def test_a_range_finds_a_join_that_evenly_spaced_samples_would_miss(container, lengths):
    sound = np.random.default_rng(0).normal(0, 0.1, sum(lengths) * RATE).astype("f4")
    pieces = np.split(sound, np.cumsum(lengths)[:-1] * RATE)
    # With `bitexact` every Ogg stream has the same serial number, as from some recorders.
    data = b"".join(encode(container, "flac", piece, fflags="+bitexact") for piece in pieces)
    for start in (5, 30, sum(lengths) - 1):
        part, warnings = decode_audio(data, wanted=TimeRange(start, start + 1))
        np.testing.assert_allclose(part, sound[start * RATE :][:RATE], atol=1e-3)
        assert warnings == {}


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("mp4", "alac"),
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("ogg", "flac"),
        ("matroska", "flac"),
    ],
)
@pytest.mark.lengthy
def test_only_the_bytes_near_a_range_are_read(container, codec):
    noise = np.random.default_rng(0).normal(0, 0.1, 600 * RATE).astype("f4")
    file, reads = counting(data := encode(container, codec, noise))
    part, _ = decode_audio(file, wanted=TimeRange(595))
    assert np.allclose(part, noise[595 * RATE :], atol=1e-3)
    assert sum(reads) < 0.1 * len(data)


def test_a_long_range_is_soon_read_in_large_blocks():
    file, reads = counting(data := wav(np.resize(babble(30), 1200 * RATE)))
    decode_audio(file, wanted=TimeRange(5))
    assert len(reads) < 50
    assert sum(reads) < 1.05 * len(data)


def test_two_ranges_meet_though_the_timestamps_drift_from_the_sound():
    sound = babble(30)
    pieces = [(0.99 * second, sound[second * RATE : (second + 1) * RATE]) for second in range(30)]
    data = encode("matroska", "pcm_s16le", *pieces)
    parts = [decode_audio(data, wanted=TimeRange(*r))[0] for r in [(0, 12), (12, 25), (25, None)]]
    assert sum(map(len, parts)) / RATE == pytest.approx(30, abs=0.045)


def test_a_range_that_starts_in_a_gap_is_silent_until_the_sound():
    data = encode("matroska", "flac", (0, tone(4.608)), (20, tone(5, 880)))
    part, _ = decode_audio(data, wanted=TimeRange(15, 22))
    assert len(part) / RATE == pytest.approx(7, abs=0.05)
    assert np.flatnonzero(part)[0] / RATE == pytest.approx(5, abs=0.05)


def test_damage_outside_the_range_is_not_warned_of():
    data = bytearray(recorded("adts", "aac", babble(30)))
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(range(250)) * 8
    for wanted, is_warned in [((0, 10), False), ((10, 20), True), ((20, None), False)]:
        _, warnings = decode_audio(bytes(data), wanted=TimeRange(*wanted))
        assert ("damaged_media" in warnings) == is_warned, wanted


def test_windows_keep_the_times_of_the_file():
    speech = decode_speech(wav(tone(50)), voice_detection=False, wanted=TimeRange(20.01, 30))
    (found,) = speech.windows
    assert found.window.bounds == pytest.approx((20, 30), abs=0.11)
    assert (speech.summary.start, speech.summary.duration) == (20.01, 9.99)


@pytest.mark.parametrize("wanted", [(0, 3), (26.5, 31), (38, None)], ids=str)
def test_the_pictures_of_a_range_are_those_of_a_full_decode(wanted):
    data, (start, end) = film(40), wanted
    expected = decode_pictures(data)[round(2 * start) : end and 2 * end]
    reader = VideoReader(open_media(data, wanted=TimeRange(start, end)), 1 << 20)
    pictures = [picture for picture in reader.pictures(2) if picture is not None]
    assert np.array_equal(pictures, expected)


def test_timestamps_that_start_again_within_a_range_are_warned_of():
    data = bytearray(encode("matroska", "pcm_s16le", babble(30)))
    # A cluster's time, in milliseconds, follows its id, its size and its checksum.
    clusters = list(re.finditer(rb"(?s)\x1fC\xb6u.{1,8}?\xbf\x84....\xe7\x82(..)", data))
    data[slice(*clusters[len(clusters) // 2].span(1))] = b"\0\x01"
    _, warnings = decode_audio(bytes(data), wanted=TimeRange(2, 28))
    assert "timeline_jump" in warnings
