"""Decoder messages as length-prefixed MessagePack.

A decoder parses files from anyone, so what it sends is only ever read as data: one of the types
listed here, with every field checked against its annotation.
"""

import struct
from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel

from omnispool_worker.media.audio.copying import DecodeSound, SoundBlock
from omnispool_worker.media.audio.speech import DecodeSpeech, SpeechWindow
from omnispool_worker.media.decoder.messages import (
    CommandDone,
    DecodingReport,
    Failure,
    ReadRequest,
)
from omnispool_worker.media.stretches import Stretch
from omnispool_worker.media.video.scenes import DecodeScenes, InspectMedia, MediaInfo, Scene

LENGTH = struct.Struct("<Q")
# Far above the largest scene that fits a model's context.
MAX_MESSAGE_BYTES = 2 * 1024**3

_TO_DECODER = (DecodeSpeech, DecodeSound, InspectMedia, DecodeScenes, bytes)
_TO_WORKER = (
    SoundBlock,
    ReadRequest,
    SpeechWindow,
    MediaInfo,
    Scene,
    Stretch,
    DecodingReport,
    Failure,
    CommandDone,
    type(None),
)
_TYPES: dict[str, type] = {kind.__name__: kind for kind in (*_TO_DECODER, *_TO_WORKER, int)}
_ARRAY_TYPES = ("bool", "uint8", "int64", "float32")


class MalformedMessage(Exception):
    """The bytes are not a message of one of the listed types."""


def encode(message: object) -> bytes:
    """Returns the message with its length in front."""
    body = msgspec.msgpack.encode([type(message).__name__, message], enc_hook=_to_plain)
    return LENGTH.pack(len(body)) + body


def decode(body: bytes, types: dict[str, type] = _TYPES) -> Any:
    """Reads a message from the bytes that follow the length. Its arrays are read-only."""
    try:
        name, fields = msgspec.msgpack.decode(body, type=tuple[str, msgspec.Raw])
        return msgspec.msgpack.decode(fields, type=types[name], dec_hook=_from_plain)
    except (msgspec.DecodeError, KeyError) as error:
        raise MalformedMessage(str(error)) from None


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value.dtype.name, value.shape, np.ascontiguousarray(value).data]
    if isinstance(value, np.generic):
        return value.item()
    return value.model_dump()


def _from_plain(wanted: Any, value: Any) -> Any:
    if isinstance(wanted, type) and issubclass(wanted, BaseModel):
        return wanted.model_validate(value)
    element_type, shape, data = value
    if element_type not in _ARRAY_TYPES:
        raise ValueError(f"An array may not hold {element_type}")
    return np.frombuffer(data, element_type).reshape(shape)
