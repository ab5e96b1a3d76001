"""Files that declare no length are known to be cut off by their last bytes."""

import struct
from functools import cache

import numpy as np
import pytest

from omnispool_worker.media.time_range import TimeRange
from omnispool_worker.media.truncation import unfinished_unit
from tests.support.decoding import as_file, decode_audio, open_media
from tests.support.media import SHARED, encode, needs_recordings, noise, silence, tone
from tests.worker.media.test_stretches import plan

HEADERLESS = {"write_xing": "0", "id3v2_version": "0"}
FORMATS = {
    "opus": ("ogg", "libopus", {}),
    "ts": ("mpegts", "mp2", {}),
    "ts whose stream's id equals the sync byte": ("mpegts", "mp2", {"mpegts_start_pid": "327"}),
    "m2ts": ("mpegts", "aac", {"mpegts_m2ts_mode": "1"}),
    "mp3": ("mp3", "libmp3lame", HEADERLESS | {"rate": 44_100}),
    "mp3 at 22 kHz": ("mp3", "libmp3lame", HEADERLESS | {"rate": 22_050}),
    "mp3 at 8 kHz": ("mp3", "libmp3lame", HEADERLESS | {"rate": 8000}),
    "mp2": ("mp2", "mp2", {"rate": 32_000}),
}
ID3V1 = b"TAG" + b"A title".ljust(124, b"\0") + b"\xff"


def ape_tag(picture):
    item = struct.pack("<II", len(picture), 2) + b"Cover Art (Front)\0" + picture
    return item + b"APETAGEX" + struct.pack("<IIII8x", 2000, len(item) + 32, 1, 0)


@cache
def recording(name, seconds=6):
    container, codec, options = FORMATS[name]
    return encode(container, codec, noise(seconds), **options)


def is_said_to_be_cut(data, *times):
    return "truncated_media" in decode_audio(data, wanted=TimeRange(*times))[1]


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_that_ends_inside_a_page_packet_or_frame_is_warned_of(name):
    data = recording(name)
    assert decode_audio(data)[1] == {}
    for lost in (1, 30, len(data) // 3 | 1):
        assert "ends in the middle of a" in decode_audio(data[:-lost])[1]["truncated_media"], lost


@pytest.mark.parametrize("name", FORMATS)
def test_tags_and_padding_are_no_cut(name):
    picture = np.random.default_rng(0).bytes(3000)
    for trailer in (ID3V1, ape_tag(picture), ape_tag(b"") + ID3V1, bytes(7), bytes(5000)):
        assert not is_said_to_be_cut(recording(name) + trailer), trailer[:20]
    assert is_said_to_be_cut(recording(name)[:-30] + ID3V1)


@pytest.mark.parametrize("sound", [silence(3), tone(3, 1000)], ids=["silence", "tone"])
def test_frames_that_are_all_alike_are_no_cut(sound):
    assert not is_said_to_be_cut(encode("mp3", "libmp3lame", sound, **HEADERLESS) + ID3V1)


def test_an_ogg_file_is_cut_at_any_byte_but_between_two_pages():
    data = recording("opus")
    last_page = data.rindex(b"OggS")
    # This leaves no page that marks the end, which many recorders do not write either.
    assert decode_audio(data[:last_page])[1] == {}
    for kept in range(1, 200):
        assert unfinished_unit(as_file(data[: last_page + kept]), "ogg") == "page", kept


def test_packets_with_error_correction_are_told_from_cut_ones():
    data = recording("ts")
    data = b"".join(data[at : at + 188] + bytes(16) for at in range(0, len(data), 188))
    assert (is_said_to_be_cut(data), is_said_to_be_cut(data[:-100])) == (False, True)


def test_a_cut_link_of_a_chain_is_warned_of_by_ranges_that_reach_the_cut():
    data = recording("opus")[:-30] + recording("opus")
    assert is_said_to_be_cut(data)
    assert [is_said_to_be_cut(data, *times) for times in [(3, 8), (8, None)]] == [True, False]


@pytest.mark.parametrize("name", ["opus", "ts", "mp3 at 22 kHz"])
def test_only_a_range_that_reaches_the_end_is_warned(name):
    data = recording(name)[:-30]
    end = len(decode_audio(data)[0]) / 16_000
    ranges = [(0, 1), (1, end - 0.1), (1, end + 1), (1, None)]
    assert [is_said_to_be_cut(data, *times) for times in ranges] == [False, False, True, True]


@pytest.mark.parametrize("name", ["opus", "mp3 at 8 kHz"])
@pytest.mark.lengthy
def test_only_the_last_stretch_of_a_split_file_is_warned(name):
    data = recording(name, seconds=140)[:-30]
    *others, last = (
        "truncated_media" in decode_audio(data, wanted=s.wanted)[1] for s in plan(data)
    )
    assert (set(others), last) == ({False}, True)


@needs_recordings
def test_no_real_file_is_taken_for_cut_off():
    paths = [path for kind in ("ogg", "opus", "mp3", "ts") for path in SHARED.rglob(f"*.{kind}")]
    assert paths
    for path in paths:
        media = open_media(path.read_bytes())
        assert unfinished_unit(media.file, media.container.format.name) is None, path
