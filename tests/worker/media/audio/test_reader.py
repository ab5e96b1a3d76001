import csv
import struct

import av
import numpy as np
import pytest

from omnispool.errors import PermanentFault
from omnispool_worker.media.container import MediaLimits
from omnispool_worker.media.video.reader import VideoReader
from tests.support.decoding import decode_audio, decode_speech, open_media, pitch
from tests.support.media import (
    RATE,
    SHARED,
    Muxer,
    colour,
    encode,
    needs_recordings,
    noise,
    silence,
    speech,
    tone,
    wav,
)


def seconds(samples):
    return len(samples) / RATE


def fault(data, **options):
    with pytest.raises(PermanentFault) as caught:
        decode_speech(data, **options)
    return caught.value


def expected_rows():
    table = SHARED / "formats/expected.tsv"
    return (
        list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))
        if table.exists()
        else [None]
    )


@needs_recordings
@pytest.mark.parametrize("row", expected_rows(), ids=lambda row: row and row["file"])
def test_real_files_decode_to_their_length(row):
    data = (SHARED / "formats" / row["file"]).read_bytes()
    if row["has_audio"] == "yes":
        assert decode_speech(data).summary.duration == pytest.approx(
            float(row["seconds"]), abs=0.25
        )
    else:
        assert fault(data).code == "no_audio"
    media = open_media(data)
    assert (media.video is not None) == (row["has_real_video"] == "yes")
    if media.video:
        reader = VideoReader(media, 100_000)
        assert list(reader.pictures(2))
        assert reader.seconds == pytest.approx(float(row["video_seconds"]), abs=0.25)


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("mp3", "libmp3lame"), ("ipod", "aac"), ("adts", "aac"), ("flac", "flac"),
        ("ogg", "libopus"), ("webm", "libopus"), ("mpegts", "mp2"), ("asf", "wmav2"),
        ("avi", "libmp3lame"), ("aiff", "pcm_s16be"), ("caf", "alac"), ("wav", "pcm_u8"),
        ("w64", "pcm_f64le"), ("flv", "aac"), ("wav", "adpcm_ima_wav"),
    ],
)  # fmt: skip
def test_a_clean_file_gives_its_sound_and_no_warning(container, codec):
    muxer = Muxer(container)
    muxer.audio(codec, tone(5)).bit_rate = 48_000
    samples, warnings = decode_audio(muxer.finish())
    assert seconds(samples) == pytest.approx(5, abs=0.25)
    assert (pitch(samples), warnings) == (440, {})


@pytest.mark.parametrize(
    "data",
    [
        encode("mp3", "libmp3lame", noise(10)),
        encode("flac", "flac", noise(10)),
        encode("matroska", "flac", noise(10)),
        wav(noise(10)),
    ],
    ids=["mp3", "flac", "mkv", "wav"],
)
def test_a_cut_off_file_says_how_much_is_there(data):
    samples, warnings = decode_audio(data[: len(data) // 2])
    assert seconds(samples) == pytest.approx(5, abs=0.5)
    assert (
        f"{seconds(samples):.1f} s of audio were decoded, of the 10." in warnings["truncated_media"]
    )


def test_a_cut_off_mp4_without_its_index_is_named():
    error = fault(encode("ipod", "aac", noise(10))[:20_000])
    assert (error.code, "index" in error.message) == ("unreadable_media", True)


def test_an_mp4_with_its_index_at_the_end_is_read_by_seeking():
    data = encode("ipod", "alac", noise(200))
    assert data.rindex(b"moov") > 4 * 1024 * 1024
    assert seconds(decode_audio(data)[0]) == pytest.approx(200, abs=0.25)


def test_a_header_without_samples_is_an_error():
    assert fault(wav(silence(0))).code == "unreadable_media"


def test_damaged_packets_are_skipped_and_the_timeline_kept():
    data = bytearray(encode("ipod", "aac", np.concatenate([tone(8, 300), tone(2, 900)])))
    middle = len(data) // 3
    data[middle : middle + 3000] = bytes(3000)
    samples, warnings = decode_audio(bytes(data))
    assert seconds(samples) == pytest.approx(10, abs=0.15)
    assert pitch(samples[7 * RATE : round(7.9 * RATE)]) == 300
    assert pitch(samples[round(8.1 * RATE) :][:RATE]) == 900
    assert "damaged_media" in warnings


@pytest.mark.parametrize(
    ("container", "codec", "second_rate"),
    [
        ("mp3", "libmp3lame", 44_100),
        ("mp3", "libmp3lame", 48_000),
        ("mpegts", "mp2", 48_000),
        ("ogg", "libopus", 48_000),
    ],
)
def test_files_joined_end_to_end_give_both_even_if_the_rate_changes(container, codec, second_rate):
    first_rate = 48_000 if codec == "libopus" else 44_100
    data = encode(container, codec, tone(2, 300, first_rate), rate=first_rate)
    data += encode(container, codec, tone(2, 900, second_rate), rate=second_rate)
    samples, _ = decode_audio(data)
    assert seconds(samples) == pytest.approx(4, abs=0.25)
    assert (pitch(samples[:RATE]), pitch(samples[-RATE:])) == (300, 900)


def test_a_late_start_and_a_gap_keep_their_place():
    muxer = Muxer("matroska")
    muxer.video("libx264", [(n / 10, colour(0, 0, 0)) for n in range(100)])
    muxer.audio("pcm_s16le", (3, tone(2, 300)), (9, tone(1, 900)))
    samples, warnings = decode_audio(muxer.finish())
    sounding = [bool(np.abs(second).mean() > 0.1) for second in samples.reshape(10, RATE)]
    assert np.flatnonzero(sounding).tolist() == [3, 4, 9]
    assert warnings == {}


def test_an_absurd_gap_is_closed_with_a_warning():
    samples, warnings = decode_audio(encode("matroska", "pcm_s16le", tone(1), (900_000, tone(1))))
    assert (seconds(samples), "timeline_jump" in warnings) == (2, True)


def test_a_recording_without_a_duration_is_measured_and_held_to_the_limit():
    data = encode("webm", "libopus", tone(20), seekable=False, live="1")
    assert open_media(data).declared_seconds() is None
    found = decode_speech(data, voice_detection=False)
    assert (found.summary.duration, found.warnings) == (pytest.approx(20, abs=0.1), set())
    assert fault(data, limits=MediaLimits(10, 1)).code == "media_too_long"


def test_progress_rises_evenly_without_a_duration():
    data = encode("flac", "flac", noise(150), seekable=False)
    windows = decode_speech(data, voice_detection=False).windows
    truth = [speech.window.sources[-1] * 0.032 / 150 for speech in windows]
    assert [speech.progress for speech in windows] == pytest.approx(truth, abs=0.03)


def test_cover_art_is_not_video():
    muxer = Muxer("mp3")
    muxer.audio("libmp3lame", tone(1))
    muxer.video(
        "mjpeg", [(0, colour(9, 9, 9))], "yuvj420p"
    ).disposition = av.stream.Disposition.attached_pic
    media = open_media(muxer.finish())
    assert (len(media.container.streams.video), media.kind) == (1, "audio")


def test_a_tag_that_is_not_utf8_is_no_obstacle():
    tags = b"LIST" + struct.pack("<I", 18) + b"INFOINAM" + struct.pack("<I", 6) + b"caf\xe9\0\0"
    assert seconds(decode_audio(wav(tone(1), before=tags))[0]) == 1


def test_opposite_phase_stereo_is_not_silence():
    samples, warnings = decode_audio(wav(np.stack([tone(2), -tone(2)], axis=1)))
    assert np.abs(samples).max() == pytest.approx(0.3, abs=0.01)
    assert set(warnings) == {"opposite_phase"}
    assert decode_audio(wav(np.stack([tone(2), silence(2)], axis=1)))[1] == {}


@pytest.mark.parametrize("channels", [6, 8, 16])
def test_many_channels_are_mixed(channels):
    tracks = np.zeros((RATE, channels), "f4")
    tracks[:, 2] = tone(1)
    assert pitch(decode_audio(wav(tracks))[0]) == 440


def test_non_finite_samples_do_not_spread():
    broken = tone(1, rate=44_100)
    broken[[100, 5000, 9000]] = np.nan, np.inf, -3e38
    samples, warnings = decode_audio(wav(broken, 44_100, floats=True))
    assert (bool(np.abs(samples).max() < 1), pitch(samples)) == (True, 440)
    assert "has 3 samples" in warnings["non_finite_samples"]


@pytest.mark.parametrize("gain", [0.001, 30_000])
def test_very_quiet_and_unscaled_speech_is_found_and_levelled(gain):
    (found,) = decode_speech(wav(speech() * gain, floats=True)).windows
    (normal,) = decode_speech(wav(speech())).windows
    assert found.window.voiced_seconds == pytest.approx(normal.window.voiced_seconds, abs=0.3)
    assert 0.2 < np.abs(found.window.audio()).max() <= 1


def several_tracks(*tracks, default=0):
    muxer = Muxer("matroska")
    for index, samples in enumerate(tracks):
        flag = av.stream.Disposition.default if index == default else av.stream.Disposition(0)
        muxer.audio("flac", samples).disposition = flag
    return muxer.finish()


@pytest.mark.parametrize(
    ("data", "wanted", "track", "hertz"),
    [
        (several_tracks(tone(1, 300), tone(1, 900), default=1), None, 1, 900),
        (several_tracks(tone(1, 300), tone(1, 900), default=1), 0, 0, 300),
        (several_tracks(silence(1), tone(1, 900)), None, 1, 900),
        (several_tracks(tone(1, 300), tone(1, 900)).replace(b"A_FLAC", b"A_HUH?", 1), None, 1, 900),
    ],
    ids=["default", "chosen", "default is silent", "default is undecodable"],
)
def test_the_right_track_is_read_and_reported(data, wanted, track, hertz):
    found = decode_speech(data, track=wanted, voice_detection=False)
    assert (found.summary.track, pitch(found.windows[0].window.audio()[:RATE])) == (track, hertz)
    assert ("other_tracks" in found.warnings) == (wanted is None)


def test_a_track_that_is_not_there_is_named():
    assert fault(several_tracks(tone(1)), track=1).code == "no_such_track"


def test_split_channels_are_windowed_apart():
    left, right = np.concatenate([speech(), silence(8)]), np.concatenate([silence(8), speech()])
    first, second = decode_speech(wav(np.stack([left, right], axis=1)), split=True).windows
    assert (first.channel, second.channel) == (0, 1)
    assert second.window.sources[second.window.voiced][0] * 0.032 == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile secret.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{path}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_cannot_read_another_file(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "secret.wav").write_bytes(wav(tone(1)))
    assert fault(playlist.format(path=path).encode()).code == "not_media"


@pytest.mark.parametrize("declared", [0, 0xFFFFFFFF, 32_000])
def test_an_unfinished_wav_is_read_whole(declared):
    samples, warnings = decode_audio(wav(tone(2), declared=declared))
    assert seconds(samples) == 2
    assert set(warnings) == ({"wrong_length_header"} if declared == 32_000 else set())


def test_tags_after_a_wavs_samples_are_not_sound():
    samples, warnings = decode_audio(
        wav(tone(1), after=b"id3 " + struct.pack("<I", 9000) + b"x" * 9000)
    )
    assert (seconds(samples), warnings) == (1, {})


def test_telephone_audio_needs_its_header():
    data = encode("wav", "pcm_mulaw", tone(2, rate=8000), rate=8000)
    assert pitch(decode_audio(data)[0]) == 440
    error = fault(data[data.index(b"data") + 8 :])
    assert (error.code, "raw" in error.message) == ("not_media", True)


def test_random_bytes_are_never_a_success():
    random = np.random.default_rng(1)
    codes = {fault(random.bytes(size)).code for size in [100, 3000, 50_000, 1_500_000] * 15}
    assert codes <= {"not_media", "unreadable_media"}


@pytest.mark.parametrize("sound", [silence, noise, tone])
def test_ten_minutes_without_a_voice_make_no_window(sound):
    found = decode_speech(wav(sound(600)))
    assert (found.windows, found.summary.duration) == ([], 600)
    assert ("sound_skipped" in found.warnings) == (sound is not silence)
