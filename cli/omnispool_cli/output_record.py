"""The record of which files the command has written into local output folders.

The record is a SQLite file in the user's state directory, so that an output folder holds only
outputs. It stores only digests, and so reveals no file's name and no word of a transcript.
"""

import hashlib
import os
import sqlite3
from pathlib import Path
from typing import NamedTuple

from omnispool_cli.terminal import print_note
from omnispool_cli.user_folders import user_folder

_SETUP = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS written (file BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS latest (path BLOB PRIMARY KEY, file BLOB, result BLOB) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS filled (folder BLOB PRIMARY KEY) WITHOUT ROWID;
"""


def _key(path: Path | str, content_digest: bytes = b"") -> bytes:
    return hashlib.sha256(os.fsencode(path) + b"\0" + content_digest).digest()


def _open_database() -> sqlite3.Connection:
    path = user_folder("XDG_STATE_HOME", ".local/state") / "outputs" / "record.sqlite"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = sqlite3.connect(path, timeout=60, isolation_level=None)
        database.executescript(_SETUP)
    except (OSError, sqlite3.Error) as error:
        # Go on with an empty record. Existing files are then recognised by comparing them with the
        # API's results, which is slower but as safe.
        print_note(f"Cannot keep a record of the outputs in {path}: {error}", "yellow")
        database = sqlite3.connect(":memory:", isolation_level=None)
        database.executescript(_SETUP)
    return database


class SinceLastWrite(NamedTuple):
    """Says whether a file and its result are unchanged since the command last wrote the file."""

    has_same_file: bool
    has_same_result: bool


class OutputRecord:
    """Reads and extends the record for one folder. Each `name` is a path inside that folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._database = folder, _open_database()

    def close(self) -> None:
        self._database.close()

    def has_written(self, name: str, content_digest: bytes) -> bool:
        """Says whether these bytes were ever written under this name, in any folder."""
        return self._finds("SELECT 1 FROM written WHERE file = ?", _key(name, content_digest))

    def since_last_write(
        self, name: str, content_digest: bytes, result_digest: bytes
    ) -> SinceLastWrite | None:
        """Compares a file and a result with the last write to this path. None if there was none."""
        query = "SELECT file = ?, result = ? FROM latest WHERE path = ?"
        keys = _key(name, content_digest), _key(name, result_digest), _key(self._folder / name)
        row = self._database.execute(query, keys).fetchone()
        return SinceLastWrite(*map(bool, row)) if row else None

    def add(self, name: str, content_digest: bytes, result_digest: bytes) -> None:
        file = _key(name, content_digest)
        self._database.execute("INSERT OR IGNORE INTO written VALUES (?)", [file])
        latest = _key(self._folder / name), file, _key(name, result_digest)
        self._database.execute("INSERT OR REPLACE INTO latest VALUES (?, ?, ?)", latest)

    def knows_the_folder(self) -> bool:
        """Says whether a whole run into this folder is on record."""
        return self._finds("SELECT 1 FROM filled WHERE folder = ?", _key(self._folder))

    def add_the_folder(self) -> None:
        """Records that a run into this folder has ended."""
        self._database.execute("INSERT OR IGNORE INTO filled VALUES (?)", [_key(self._folder)])

    def _finds(self, query: str, key: bytes) -> bool:
        return self._database.execute(query, [key]).fetchone() is not None
