"""What a worker and its decoder processes say to each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from omnispool.errors import Code
from omnispool.schemas.results import InputSummary, Notice
from omnispool_worker.media.decoder.block_file import BlockFile


class DecoderCommand(Protocol):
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
class DecodingReport:
    summary: InputSummary
    notices: list[Notice]


@dataclass(frozen=True)
class Failure:
    """The file cannot be decoded, and trying again would not help."""

    code: Code
    message: str


@dataclass(frozen=True)
class CommandDone:
    """The decoder has sent everything, and can take another order."""
