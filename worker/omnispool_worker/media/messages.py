"""What a worker and its decoder processes say to each other, as length-prefixed pickles."""

import pickle
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from omnispool.schemas.results import InputSummary, Notice
from omnispool_worker.media.block_file import BlockFile

LENGTH = struct.Struct("<Q")


class Order(Protocol):
    """Something to do with a file. It is sent to a decoder process and runs there."""

    @property
    def name(self) -> str: ...

    def run(self, file: BlockFile) -> Iterator[Any]: ...


@dataclass(frozen=True)
class ReadRequest:
    """The decoder has no credentials and no network: the worker fetches its bytes."""

    offset: int
    length: int


@dataclass(frozen=True)
class Finished:
    summary: InputSummary
    notices: list[Notice]


def encode(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(body)) + body
