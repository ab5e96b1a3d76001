"""What a worker and its decoder processes say to each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from omnispool.errors import Code
from omnispool.schemas.results import InputSummary, Notice
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder.block_file import BlockFile


class DecoderCommand(Protocol):
    """Says what to do with a file. It is sent to a decoder process and runs there."""

    @property
    def name(self) -> MediaName:
        """Gives the file's name, as error messages show it."""

    def run(self, file: BlockFile) -> Iterator[Any]:
        """Yields the messages for the worker, with None as a sign of life between them."""


@dataclass(frozen=True)
class ReadRequest:
    """Asks the worker for bytes of the file, since a decoder has no credentials."""

    offset: int
    length: int


@dataclass(frozen=True)
class DecodingReport:
    """Says, after the last window or scene, what the file held and what was wrong with it."""

    summary: InputSummary
    notices: list[Notice]
    reached_seconds: float = 0  # where decoding stopped: the end of the range, or of the file
    # The length of the audio that was loud but was skipped, since no voice was detected in it.
    skipped_seconds: float = 0


@dataclass(frozen=True)
class Failure:
    """Reports a PermanentFault from a decoder or a helper model: a retry would not help."""

    code: Code
    message: str


@dataclass(frozen=True)
class CommandDone:
    """Says that the decoder has sent everything, and can take another command."""
