import numpy as np
import pytest
from pysilk.backends.cffi import ffi, lib

from omnispool.errors import PermanentFault
from omnispool_worker.media.audio import silk
from omnispool_worker.media.time_range import TimeRange
from tests.support.decoding import decode_audio, pitch
from tests.support.media import RATE, silence, tone

WECHAT = b"\x02#!SILK_V3"


def packets(samples, milliseconds=20, skip_silence=False):
    """Encodes samples at 24 kHz, and returns each packet with its length in front."""
    size = ffi.new("int32_t *")
    lib.SKP_Silk_SDK_Get_Encoder_Size(size)
    state, control = ffi.new("char[]", size[0]), ffi.new("SKP_SILK_SDK_EncControlStruct *")
    lib.SKP_Silk_SDK_InitEncoder(state, control)
    control.API_sampleRate = control.maxInternalSampleRate = control.bitRate = 24_000
    control.packetSize, control.useDTX = 24 * milliseconds, skip_silence
    made, output = [], ffi.new("uint8_t[]", 1250)
    for block in (samples * 32767).astype("i2").reshape(-1, control.packetSize):
        length = ffi.new("int16_t *", len(output))
        pcm = ffi.from_buffer("int16_t[]", block)
        assert lib.SKP_Silk_SDK_Encode(state, control, pcm, len(block), output, length) == 0
        made.append(length[0].to_bytes(2, "little") + bytes(output[0 : length[0]]))
    return made


TWO_TONES = np.concatenate([tone(1, 300, 24_000), tone(1, 500, 24_000)])


@pytest.mark.parametrize("milliseconds", [20, 40, 100])
@pytest.mark.parametrize(("start", "end"), [(WECHAT, b""), (WECHAT[1:], b"\xff\xff")])
def test_a_voice_note_is_read(start, end, milliseconds):
    samples, warnings = decode_audio(start + b"".join(packets(TWO_TONES, milliseconds)) + end)
    assert (len(samples), warnings) == (2 * RATE, {})
    assert (pitch(samples[:RATE]), pitch(samples[RATE:])) == (300, 500)


def test_a_range_of_a_voice_note_is_read():
    samples, _ = decode_audio(WECHAT + b"".join(packets(TWO_TONES)), wanted=TimeRange(1))
    assert (len(samples), pitch(samples)) == (RATE, 500)


def test_silence_that_was_not_sent_keeps_its_length():
    made = packets(np.concatenate([TWO_TONES, silence(3), TWO_TONES]), skip_silence=True)
    assert b"\0\0" in made
    samples, warnings = decode_audio(WECHAT + b"".join(made))
    assert (len(samples), warnings) == (6 * RATE, {})


def test_damage_and_a_cut_off_end_are_warned_of():
    made = packets(TWO_TONES)
    made[30] = b"\x40\0" + b"\xff" * 64
    samples, warnings = decode_audio(WECHAT + b"".join(made)[:-5])
    assert set(warnings) == {"damaged_media", "truncated_media"}
    assert len(samples) == pytest.approx(2 * RATE, rel=0.02)


def test_an_empty_or_endless_note_is_refused(monkeypatch):
    with pytest.raises(PermanentFault, match="SILK with no audio"):
        decode_audio(WECHAT)
    monkeypatch.setattr(silk, "MAX_SECONDS", 1)
    with pytest.raises(PermanentFault, match="SILK of more than 1 seconds"):
        decode_audio(WECHAT + bytes(10**6))
