"""A request's features as a file in memory, which vLLM's core maps from the process that made it.

This keeps large tensors out of the worker's main process, which only passes the file's address on.
"""

import os
import weakref
from pathlib import Path
from typing import Any
from uuid import uuid4

from vllm.multimodal.inputs import MultiModalFeatureSpec
from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

from omnispool.runtime.memory_files import read_parts, write_parts

ADDRESS_ARGUMENT = "omnispool_media"


class MediaFile:
    """Holds a request's media features in an in-memory file, which closes with this object.

    It is pickled as None, since the descriptor is this process's. Other processes use `address`.
    """

    def __init__(self, features: list[MultiModalFeatureSpec]) -> None:
        name = uuid4().hex
        descriptor, places = write_parts(name, map(memoryview, MsgpackEncoder().encode(features)))
        weakref.finalize(self, os.close, descriptor)
        path = f"/proc/{os.getpid()}/fd/{descriptor}"
        self.address = {"path": path, "name": name, "places": places}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def read_features(path: str, name: str, places: list[Any]) -> list[MultiModalFeatureSpec]:
    """Returns the features at an address. Their tensors are views of the file."""
    # `path` names another process's file descriptor, which may refer to some other file if the
    # request was cancelled. So take an O_PATH handle, and check the file's name before opening it.
    handle = os.open(path, os.O_PATH)
    try:
        pinned = Path(f"/proc/self/fd/{handle}")
        if name not in pinned.readlink().name:
            raise FileNotFoundError(f"The request's media are no longer at {path}.")
        parts = read_parts(os.open(pinned, os.O_RDWR), places)
    finally:
        os.close(handle)
    features: list[MultiModalFeatureSpec] = MsgpackDecoder(list[MultiModalFeatureSpec]).decode(
        parts
    )
    return features
