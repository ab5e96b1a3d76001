"""Files that were joined, streams that follow each other, and bytes that are left unread."""

import numpy as np
import pytest

from omnispool_worker.media.container import MediaName
from omnispool_worker.media.video.scenes import DecodeScenes, InspectMedia
from tests.support.decoding import LIMITS, as_file, decode_audio, decode_speech, pitch
from tests.support.media import RATE, Muxer, encode, film, tone, wav

FRAGMENTED = {"movflags": "frag_keyframe+empty_moov", "frag_duration": "500000"}


def sound(container, codec, hertz, rate=48_000, seconds=2, start=0, **options):
    muxer = Muxer(container, **options)
    muxer.audio(codec, (start, tone(seconds, hertz, rate)), rate=rate).bit_rate = 64_000
    return muxer.finish()


def pitches(samples, seconds_each=2):
    """The pitch in the middle of each stretch, to the nearest 100 Hz."""
    middles = np.arange(seconds_each / 2, len(samples) / RATE - 0.5, seconds_each)
    return [round(pitch(samples[round((at - 0.3) * RATE) :][: RATE // 2]), -2) for at in middles]


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [
        ("wav", "pcm_s16le", {}), ("wav", "pcm_s16le", {"rf64": "always"}), ("ipod", "aac", {}),
        ("mp4", "aac", FRAGMENTED), ("aiff", "pcm_s16be", {}), ("caf", "alac", {}),
        ("w64", "pcm_s16le", {}), ("flv", "aac", {}), ("asf", "wmav2", {}), ("ogg", "flac", {}),
        ("matroska", "flac", {}), ("mp3", "libmp3lame", {}), ("avi", "libmp3lame", {}),
    ],
)  # fmt: skip
def test_files_joined_end_to_end_are_all_read_without_a_warning(container, codec, options):
    parts = [(300, 48_000), (900, 32_000), (600, 48_000)]
    samples, warnings = decode_audio(
        b"".join(sound(container, codec, *p, **options) for p in parts)
    )
    assert (pitches(samples), warnings) == ([300, 900, 600], {})


STREAMED = {"seekable": False}


@pytest.mark.parametrize(
    "parts",
    [
        [
            sound("wav", "pcm_s16le", 300, **STREAMED),
            sound("wav", "pcm_s16le", 900, 8000, **STREAMED),
        ],
        [sound("au", "pcm_s16be", 300), sound("au", "pcm_mulaw", 900, 8000)],
        [sound("adts", "aac", 300, 16_000), sound("adts", "aac", 900, 44_100)],
        [sound("flac", "flac", 300, 16_000), sound("flac", "flac", 900)],
        [sound("mp3", "libmp3lame", 300), sound("ipod", "aac", 900)],
        [sound("webm", "libopus", 300, **STREAMED), sound("matroska", "aac", 900, **STREAMED)],
        [wav(tone(2, 300)), b"ID3\3\0\0\0\0\0\x0a" + bytes(10), wav(tone(2, 900))],
    ],
    ids=["streamed wav", "au", "bare aac", "flac", "mp3 and mp4", "live webm", "a tag between"],
)
def test_a_file_that_declares_no_end_does_not_swallow_the_next(parts):
    samples, warnings = decode_audio(b"".join(parts))
    assert (pitches(samples), warnings) == ([300, 900], {})


def stereo_opus(hertz):
    muxer = Muxer("ogg")
    muxer.audio("libopus", tone(2, hertz, 48_000), rate=48_000, layout="stereo")
    return muxer.finish()


@pytest.mark.parametrize(
    "second",
    [stereo_opus(900), sound("ogg", "flac", 900, 8000), wav(tone(2, 900))],
    ids=["another layout", "another codec and rate", "another container"],
)
def test_a_chain_is_followed_through_a_link_that_differs(second):
    data = sound("ogg", "libopus", 300) + second + sound("ogg", "libopus", 600)
    samples, warnings = decode_audio(data)
    assert (pitches(samples), warnings) == ([300, 900, 600], {})


def test_a_chain_of_many_links_is_read_whole():
    samples, _ = decode_audio(sound("ogg", "libopus", 300, seconds=0.1) * 1100)
    assert len(samples) / RATE == pytest.approx(110, rel=0.05)


@pytest.mark.parametrize(
    "rest",
    [
        np.random.default_rng(1).bytes(60_000),
        sound("ipod", "aac", 900, seconds=9)[:50_000],
        film(9),
    ],
    ids=["unknown bytes", "a file that is cut off", "a file without sound"],
)
def test_much_that_is_left_unread_is_told_with_its_share(rest):
    data = sound("ipod", "aac", 300) + rest
    samples, warnings = decode_audio(data)
    assert pitches(samples) == [300]
    assert f"{len(rest) / len(data):.0%} of it, after 2.0 s" in warnings["unread_media"]


@pytest.mark.parametrize("trailer", [bytes(50_000), b"ID3\4\0\0\0\3\0\0" + b"x" * 49_152])
def test_padding_and_tags_are_not_unread_sound(trailer):
    assert decode_audio(sound("caf", "alac", 300) + trailer)[1] == {}


def broadcast(*programmes):
    """Each programme is the first stream's id, and the second at which it starts."""
    return b"".join(
        sound("mpegts", "mp2", 300 * (1 + index), seconds=4, start=start, mpegts_start_pid=str(pid))
        for index, (pid, start) in enumerate(programmes)
    )


@pytest.mark.parametrize(
    "programmes",
    [
        [(256, 0), (300, 4)],
        [(256, 0), (300, 0)],
        [(256, 0), (300, 4), (256, 8)],
        [(256, 0), (300, 4), (400, 8), (300, 12)],
    ],
    ids=["one change", "the clock is reset", "there and back", "three streams"],
)
def test_a_stream_that_follows_another_is_read_on(programmes):
    data = broadcast(*programmes)
    assert pitches(decode_audio(data)[0], 4) == [300, 600, 900, 1200][: len(programmes)]
    assert decode_speech(data, voice_detection=False).warnings == set()


def test_the_later_of_two_streams_in_a_row_gives_both_too():
    found = decode_speech(broadcast((256, 0), (300, 4)), track=1, voice_detection=False)
    assert pitches(found.windows[0].window.audio(), 4) == [300, 600]


def test_a_longer_track_in_another_language_is_not_read_on_into():
    muxer = Muxer("mpegts")
    muxer.audio("mp2", tone(4, 300))
    muxer.audio("mp2", tone(12, 900))
    found = decode_speech(muxer.finish(), voice_detection=False)
    assert (found.summary.duration, found.warnings) == (pytest.approx(4, abs=0.2), {"other_tracks"})


def test_the_byte_that_evens_out_a_wav_is_no_damage():
    data = bytearray(encode("wav", "pcm_u8", tone(1)))
    form = data.index(b"fmt ") + 8
    # GSM in WAV has blocks of 65 bytes, and some writers count the padding as samples.
    data[form : form + 16] = bytes.fromhex("3100 0100 401f0000 59060000 4100 0000")
    header = bytes(data[: data.index(b"data") + 4])
    assert (
        decode_audio(header + (66 + 65 * 24).to_bytes(4, "little") + bytes(66 + 65 * 24))[1] == {}
    )


def test_a_question_counts_all_joined_sound_and_is_told_of_pictures_that_were_not_seen():
    data, name = film(2, tone(2)) * 2, MediaName("it")
    *_, info = InspectMedia(name, LIMITS, None, True, 100).run(as_file(data))
    *_, report = DecodeScenes(name, LIMITS, 0, 4096, 1, 1, 100).run(as_file(data))
    assert info.seconds == pytest.approx(4, abs=0.2)
    assert [notice.code for notice in report.notices] == ["unread_media"]
