"""Writing into a local output folder without losing anything of the user's."""

import hashlib
import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import IO, NamedTuple, Protocol, cast

from omnispool_cli.output_record import OutputRecord


class Output(Protocol):
    """Is one file to be written. Its methods ask the service, so they are called only in doubt."""

    name: str  # its path inside the folder
    content: IO[bytes]
    result_digest: bytes  # stays the same for as long as the output has nothing new to say

    def is_a_stored_result(self, path: Path) -> bool:
        """Says whether the file holds what an earlier run would have written there."""

    def was_ready_before(self, timestamp: float) -> bool:
        """Says whether an earlier ingestion had this same result before that time."""


@dataclass
class Delivery:
    """Says what became of the outputs, by their paths."""

    written: int = 0
    corrected: list[Path] = field(default_factory=list)  # by hand, and there is nothing new
    in_the_way: list[Path] = field(default_factory=list)
    unwritable: list[tuple[Path, str]] = field(default_factory=list)  # each with its reason


class _PossibleCorrection(NamedTuple):
    path: Path
    name: str
    content_digest: bytes
    result_digest: bytes


def _digest(file: IO[bytes]) -> bytes:
    file.seek(0)
    return hashlib.file_digest(cast("BufferedIOBase", file), "sha256").digest()


def _digest_of_file(path: Path) -> bytes | None:
    """Returns None if nothing is there, and no bytes for a link or the like, which is not read."""
    if not os.path.lexists(path):
        return None
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        return _digest(file)


def _replace(path: Path, content: IO[bytes]) -> None:
    """A reader sees the old file or the whole new one. A link is replaced, and not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".omnispool-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if path.is_file() and not path.is_symlink():
                shutil.copymode(path, draft)
            content.seek(0)
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(FileNotFoundError):
            draft.unlink()


class OutputFolder:
    """Replaces only what omnispool wrote and nobody has changed, unless told to overwrite."""

    def __init__(self, folder: Path, record: OutputRecord, overwrite: bool) -> None:
        self._folder, self._record, self._overwrite = folder, record, overwrite
        self._delivery = Delivery()
        self._is_on_record = record.knows_the_folder()
        self._has_outputs = self._holds_our_files = False
        self._possible_corrections: list[_PossibleCorrection] = []

    def put(self, output: Output) -> None:
        """Writes the output if it may. If not, `finish` tells why, and the others go on."""
        path, self._has_outputs = self._folder / output.name, True
        try:
            if Path(os.path.realpath(path.parent)).is_relative_to(self._folder):
                self._put(output, path)
            else:
                self.refuse(output.name, "A link in its path leads out of the folder")
        except OSError as error:
            self.refuse(output.name, error.strerror or str(error))

    def refuse(self, name: str, reason: str) -> None:
        """Counts an output as one that could not be written."""
        self._delivery.unwritable.append((self._folder / name, reason))

    def _put(self, output: Output, path: Path) -> None:
        name, found, wanted = output.name, _digest_of_file(path), _digest(output.content)
        if found is None or self._overwrite or found == wanted:
            self._holds_our_files |= found == wanted
        elif since := self._record.since_last_write(name, found, output.result_digest):
            if not since.has_same_file:
                delivery = self._delivery
                (delivery.corrected if since.has_same_result else delivery.in_the_way).append(path)
                return
        elif self._is_ours(output, path, found):
            self._holds_our_files = True
        elif found and not self._is_on_record and output.was_ready_before(path.stat().st_mtime):
            correction = _PossibleCorrection(path, name, wanted, output.result_digest)
            self._possible_corrections.append(correction)
            return
        else:
            self._delivery.in_the_way.append(path)
            return
        if found != wanted:
            _replace(path, output.content)
            self._delivery.written += 1
        self._record.add(name, wanted, output.result_digest)

    def _is_ours(self, output: Output, path: Path, found: bytes) -> bool:
        """The record has nothing on this place, as in a copied folder or an earlier release's."""
        if self._record.has_written(output.name, found):
            return True
        # Asking the service takes time, in which someone may have saved the file.
        return bool(found) and output.is_a_stored_result(path) and _digest_of_file(path) == found

    def finish(self) -> Delivery:
        """Returns what became of the outputs.

        In a folder with no record, a strange file that is newer than its result is either a
        correction or someone's own. It stays in both cases, but only the second is a failure. It is
        taken for a correction if the folder is a copy of one of ours, or if the result is from
        before this record, so that it may have been written here.
        """
        for path, name, content_digest, result_digest in self._possible_corrections:
            if self._holds_our_files or not self._record.has_written(name, content_digest):
                self._record.add(name, content_digest, result_digest)
                self._delivery.corrected.append(path)
            else:
                self._delivery.in_the_way.append(path)
        if self._has_outputs:
            self._record.add_the_folder()
        return self._delivery
