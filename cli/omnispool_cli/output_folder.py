"""Writing into a local output folder without losing anything of the user's."""

import hashlib
import os
import secrets
import shutil
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import IO, NamedTuple, Protocol, cast

from omnispool_cli.output_record import OutputRecord


class Output(Protocol):
    """One file to write. Its methods call the API, so they are used only as a last resort."""

    name: str  # its path inside the folder
    content: IO[bytes]
    # A digest of the result alone. It ignores any parts of `content` that vary from run to run.
    result_digest: bytes

    def is_a_stored_result(self, path: Path) -> bool:
        """Says whether the file holds what an earlier run would have written there."""

    def was_ready_before(self, timestamp: float) -> bool:
        """Says whether an earlier ingestion had already produced this result by `timestamp`."""


@dataclass
class OutputReport:
    written: int = 0
    # These files were kept because the user has edited them and their results have not changed.
    corrected: list[Path] = field(default_factory=list)
    # These files differ from their results, but replacing them could destroy the user's data.
    conflicting: list[Path] = field(default_factory=list)
    # These files could not be written. Each path comes with the reason.
    unwritable: list[tuple[Path, str]] = field(default_factory=list)


class _PossibleCorrection(NamedTuple):
    path: Path
    name: str
    content_digest: bytes
    result_digest: bytes


def _digest(file: IO[bytes]) -> bytes:
    file.seek(0)
    return hashlib.file_digest(cast("BufferedIOBase", file), "sha256").digest()


def _digest_of_file(path: Path) -> bytes | None:
    """Returns a file's SHA-256, None if it is missing, or b"" if it is not a regular file."""
    if not os.path.lexists(path):
        return None
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        return _digest(file)


def _replace(path: Path, content: IO[bytes]) -> None:
    """Replaces a file atomically. A symbolic link at `path` is replaced, and not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".omnispool-{secrets.token_hex(8)}")
    try:
        with temporary.open("xb") as file:
            if path.is_file() and not path.is_symlink():
                shutil.copymode(path, temporary)
            content.seek(0)
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


class OutputFolder:
    """Writes outputs into a local folder.

    Unless `overwrite` is set, a file is replaced only if omnispool wrote it and nobody has changed
    it since.
    """

    def __init__(self, folder: Path, record: OutputRecord, overwrite: bool) -> None:
        self._folder, self._record, self._overwrite = folder, record, overwrite
        self._report = OutputReport()
        self._is_on_record = record.knows_the_folder()
        self._has_outputs = self._holds_our_files = False
        self._possible_corrections: list[_PossibleCorrection] = []

    def put(self, output: Output) -> None:
        """Writes one output if that is safe. A failure is not raised, but reported by `finish`."""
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
        self._report.unwritable.append((self._folder / name, reason))

    def _put(self, output: Output, path: Path) -> None:
        name, found, wanted = output.name, _digest_of_file(path), _digest(output.content)
        if found is None or self._overwrite or found == wanted:
            self._holds_our_files |= found == wanted
        elif since := self._record.since_last_write(name, found, output.result_digest):
            if not since.has_same_file:
                report = self._report
                (report.corrected if since.has_same_result else report.conflicting).append(path)
                return
        elif self._is_ours(output, path, found):
            self._holds_our_files = True
        elif found and not self._is_on_record and output.was_ready_before(path.stat().st_mtime):
            correction = _PossibleCorrection(path, name, wanted, output.result_digest)
            self._possible_corrections.append(correction)
            return
        else:
            self._report.conflicting.append(path)
            return
        if found != wanted:
            _replace(path, output.content)
            self._report.written += 1
        self._record.add(name, wanted, output.result_digest)

    def _is_ours(self, output: Output, path: Path, found: bytes) -> bool:
        """Says whether omnispool wrote this file, whose path has no entry in `OutputRecord`.

        The entry is missing if the folder was copied, or was filled before the record was created.
        """
        if self._record.has_written(output.name, found):
            return True
        # Hash the file again at the end, since the user may edit it during the API calls.
        return bool(found) and output.is_a_stored_result(path) and _digest_of_file(path) == found

    def finish(self) -> OutputReport:
        """Sorts unrecognised files into user edits and conflicts, and returns the report.

        These are files that differ from their results and are newer, in a folder that
        `OutputRecord` has no entry for. All are kept, but a conflict is reported as a failure. A
        file counts as an edit if omnispool wrote other files in the folder. It also does if the
        record has never seen this output, since omnispool may then have written it here before the
        record was created.
        """
        for path, name, content_digest, result_digest in self._possible_corrections:
            if self._holds_our_files or not self._record.has_written(name, content_digest):
                self._record.add(name, content_digest, result_digest)
                self._report.corrected.append(path)
            else:
                self._report.conflicting.append(path)
        if self._has_outputs:
            self._record.add_the_folder()
        return self._report
