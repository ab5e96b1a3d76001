"""The types of the messages to and from decoders, and how arrays and pydantic models are sent."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from omnispool.runtime.wire_format import WireFormat
from omnispool_worker.media.audio.copying import DecodeSound, SoundBlock
from omnispool_worker.media.audio.speech import DecodeSpeech, SpeechWindow
from omnispool_worker.media.decoder.messages import (
    CommandDone,
    DecodingReport,
    Failure,
    ReadRequest,
)
from omnispool_worker.media.packet_scanner import FindEntryPoints, FoundEntryPoints
from omnispool_worker.media.shots.decoding import DecodeShots
from omnispool_worker.media.shots.finder import FoundShot, Still
from omnispool_worker.media.stretches import Stretch
from omnispool_worker.media.video.scenes import DecodeScenes, InspectMedia, MediaInfo, Scene

_TO_DECODER = (
    DecodeSpeech,
    DecodeSound,
    InspectMedia,
    DecodeScenes,
    DecodeShots,
    FindEntryPoints,
    int,
    bytes,
)
_TO_WORKER = (
    SoundBlock,
    ReadRequest,
    SpeechWindow,
    MediaInfo,
    Scene,
    FoundShot,
    Still,
    Stretch,
    FoundEntryPoints,
    DecodingReport,
    Failure,
    CommandDone,
    type(None),
)
_ARRAY_TYPES = ("bool", "uint8", "int64", "float32")


def format_with_arrays(*types: type) -> WireFormat:
    """Returns a format whose messages may hold pydantic models, and arrays (read-only)."""
    return WireFormat(types, _to_plain, _from_plain)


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


DECODER_MESSAGES = format_with_arrays(*_TO_DECODER, *_TO_WORKER)
