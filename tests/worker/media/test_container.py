"""Telling what a file is: by its content, and for telephone formats by its name."""

import gzip
import io
import struct
import zipfile

import av
import numpy as np
import pytest

from omnispool.errors import PermanentFault
from tests.support.decoding import decode_audio, decode_speech, pitch
from tests.support.media import RATE, encode, silence, speech, tone, wav

# The sizes of the steps of Dialogic's ADPCM, which FFmpeg cannot write.
STEPS = [int(16 * 1.1**index) for index in range(49)]


def dialogic(samples):
    value, index, codes = 0, 0, []
    for target in (samples * 2047).astype(int):
        size = min(7, 4 * abs(target - value) // STEPS[index])
        codes.append(size | 8 * (target < value))
        value += (2 * size + 1) * STEPS[index] // 8 * (-1 if target < value else 1)
        index = min(48, max(0, index + [-1, -1, -1, -1, 2, 4, 6, 8][size]))
    return bytes(high << 4 | low for high, low in zip(codes[::2], codes[1::2], strict=True))


HEADERLESS = {
    "ulaw": lambda make: encode("mulaw", "pcm_mulaw", make(8000), rate=8000),
    "alaw": lambda make: encode("alaw", "pcm_alaw", make(8000), rate=8000),
    "sln": lambda make: encode("s16le", "pcm_s16le", make(8000), rate=8000),
    "sln16": lambda make: encode("s16le", "pcm_s16le", make(16_000)),
    "g722": lambda make: encode("g722", "g722", make(16_000)),
    "vox": lambda make: dialogic(make(8000)),
}


@pytest.mark.parametrize("extension", HEADERLESS)
def test_a_telephone_file_is_taken_by_its_name_and_says_so(extension):
    data = HEADERLESS[extension](lambda rate: np.pad(tone(2, 440, rate), (rate, 0)))
    found = decode_speech(data, extension=extension, voice_detection=False)
    assert found.summary.duration == pytest.approx(3, abs=0.05)
    assert pitch(found.windows[-1].window.audio()[-3 * RATE // 2 :][:RATE]) == 440
    assert found.warnings == {"format_assumed"}


def test_gsm_is_counted_in_frames_of_33_bytes():
    found = decode_speech((b"\xd8" + bytes(32)) * 150, extension="gsm")
    assert (found.summary.duration, found.warnings) == (3, {"format_assumed"})


# FFmpeg cannot write G.729, but any ten bytes are a frame of it, which lasts 10 ms.
G729 = np.random.default_rng(0).bytes(3000)


def test_g729_is_counted_in_frames_of_10_bytes():
    found = decode_speech(G729, extension="g729")
    assert (found.summary.duration, found.warnings) == (3, {"format_assumed"})


@pytest.mark.parametrize("tag", [0x83, 0x133, 0x134])
@pytest.mark.parametrize("before", [b"", b"JUNK\x04\0\0\0\0\0\0\0"], ids=["plain", "padded"])
def test_g729_in_a_wav_is_read_under_each_of_its_tags(tag, before):
    body = b"WAVE" + before + b"fmt " + struct.pack("<IHHIIHHH", 18, tag, 1, 8000, 1000, 10, 0, 0)
    body += b"data" + struct.pack("<I", len(G729)) + G729
    samples, warnings = decode_audio(b"RIFF" + struct.pack("<I", len(body)) + body)
    with av.open(io.BytesIO(G729), format="g729") as raw:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in raw.decode()])
    assert (len(samples), warnings) == (3 * RATE, {})
    assert np.corrcoef(samples[::2], expected)[0, 1] > 0.95


def test_samples_that_look_like_another_format_are_still_samples():
    """Quiet samples are full of the bytes with which an MP3's frames start."""
    random = np.random.default_rng(2)
    for size in [3000, 40_000, 300_000] * 4:
        data = (random.normal(0, 10 ** random.uniform(0, 3.5), size)).astype("<i2").tobytes()
        found = decode_speech(data, extension="sln", voice_detection=False)
        assert found.summary.duration == pytest.approx(size / 8000, abs=0.01)


@pytest.mark.parametrize(
    "data",
    [wav(speech()), encode("mp3", "libmp3lame", speech(), id3v2_version="0")],
    ids=["wav", "mp3"],
)
def test_content_counts_before_the_name(data):
    found = decode_speech(data, extension="gsm")
    assert found.summary.duration == pytest.approx(len(speech()) / RATE, abs=0.2)
    assert found.warnings == set()


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, wav(silence(1)))
    return file.getvalue()


OTHER_FILES = {
    "web page": b"\xef\xbb\xbf\n<!-- shared -->\n<!DOCTYPE html><html><title>Sign in</title>",
    "PDF": b"%PDF-1.7\n" + bytes(range(256)) * 9,
    "zip archive": zipped("call.wav"),
    "office document": zipped("[Content_Types].xml"),
    "compressed": gzip.compress(wav(silence(1))),
    "XML": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "JSON": b'{"error": "not found"}',
    "playlist": b"#EXTM3U\na.ts\n",
    "Git LFS": b"version https://git-lfs.example/spec/v1\noid sha256:0\n",
    "is text": "\r\nMicrosoft Visual Studio Solution File, für Version 12\r\n".encode(),
}


@pytest.mark.parametrize("extension", ["", "sln"])
@pytest.mark.parametrize("kind", OTHER_FILES)
def test_another_kind_of_file_is_named_whatever_it_is_called(kind, extension):
    with pytest.raises(PermanentFault, match=kind) as caught:
        decode_speech(OTHER_FILES[kind], extension=extension)
    assert caught.value.code == "not_media"
    assert "WAV" not in caught.value.message
