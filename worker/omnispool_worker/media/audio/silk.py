"""Decodes SILK, the format of WeChat's and QQ's voice notes, for which FFmpeg has no decoder."""

import io
import wave
from collections.abc import Iterator
from dataclasses import dataclass

from omnispool_worker.media.decoder.block_file import BlockFile

# WeChat puts the byte 2 before the signature.
SIGNATURES = (b"#!SILK_V3", b"\x02#!SILK_V3")
# Decoding stops after this long, since the samples are held in memory. Real voice notes last a few
# minutes at most.
MAX_SECONDS = 3600
_RATE = 16_000
_FRAMES_PER_SECOND = 50
_MAX_FRAMES_PER_PACKET = 5
_END_MARK = b"\xff\xff"


@dataclass
class DecodedSilk:
    """A voice note as a WAV file, which stops soon after `MAX_SECONDS`."""

    wav: bytes = b""
    seconds: float = 0
    packets: int = 0
    damaged_packets: int = 0
    is_cut_off: bool = False


def decode_silk(file: BlockFile) -> DecodedSilk:
    # Call pysilk's binding of Skype's decoder directly. pysilk's own `decode` fails at the file's
    # end mark, and drops every packet after one that has several frames.
    from pysilk.backends.cffi import ffi, lib  # type: ignore[import-untyped]

    state_bytes = ffi.new("int32_t *")
    lib.SKP_Silk_SDK_Get_Decoder_Size(state_bytes)
    state = ffi.new("char[]", state_bytes[0])
    lib.SKP_Silk_SDK_InitDecoder(state)
    control = ffi.new("SKP_SILK_SDK_DecControlStruct *", {"API_sampleRate": _RATE})
    # `samples` is larger than a frame, since the decoder also uses it at its higher internal rate.
    samples, count = ffi.new("int16_t[]", _RATE), ffi.new("int16_t *")
    decoded, output = DecodedSilk(), io.BytesIO()
    with wave.open(output, "wb") as wav:
        wav.setparams((1, 2, _RATE, 0, "NONE", ""))
        for packet in _packets(file, decoded):
            errors = 0
            for frame in range(1, _MAX_FRAMES_PER_PACKET + 1):
                # An empty packet stands for one that was lost or not sent, and is filled in.
                errors |= lib.SKP_Silk_SDK_Decode(
                    state, control, not packet, packet, len(packet), samples, count
                )
                wav.writeframesraw(ffi.buffer(samples, 2 * _RATE // _FRAMES_PER_SECOND)[:])
                is_whole = (
                    not control.moreInternalDecoderFrames
                    if packet
                    else frame >= control.framesPerPacket
                )
                if is_whole:
                    break
            decoded.packets += 1
            decoded.damaged_packets += bool(errors)
            decoded.seconds = wav.tell() / _RATE
            if decoded.seconds > MAX_SECONDS:
                break
    decoded.wav = output.getvalue()
    return decoded


def _packets(file: BlockFile, decoded: DecodedSilk) -> Iterator[bytes]:
    """Yields the packets. In the file, each has a two-byte length prefix."""
    file.seek(len(SIGNATURES[file.read_at(0, 1) == b"\x02"]))
    while (header := file.read(2)) not in (b"", _END_MARK):
        length = int.from_bytes(header, "little")
        packet = file.read(length)
        if len(header) + len(packet) < 2 + length:
            decoded.is_cut_off = True
            return
        yield packet
