"""Finding the files that a local manifest or data set consists of, to upload them together."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, NoReturn

from omnispool.datasets.files import SHARD_ENDINGS, TEXT_ENDINGS, is_data_file, open_stream
from omnispool.datasets.paths import as_path
from omnispool.datasets.readers import reader_for
from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.ingestions.manifest_reader import read_manifest
from omnispool.ingestions.object_filter import IMAGE_EXTENSIONS, ObjectFilter, names_media
from omnispool.schemas.ingestions import Columns, IngestionRequest

_ROWS_THAT_SHOW_THE_FORM = 1000


class LocalManifest(NamedTuple):
    # The manifest's path within the uploaded folder. It ends in a slash if the manifest is a
    # folder.
    name: str
    # Maps each path within the uploaded folder to the local file to upload there.
    files: dict[str, Path]


class _LocalFile:
    """Implements `DataFile`."""

    def __init__(self, path: Path) -> None:
        self._path, self.name, self.size = path, path.name, path.stat().st_size

    def read(self, offset: int, length: int) -> bytes:
        with self._path.open("rb") as file:
            return os.pread(file.fileno(), length, offset)

    def has_neighbour(self, path: str) -> bool:
        return os.path.isfile(self._path.parent / path)  # noqa: PTH113 (it never raises)


def holds_only_shards(folder: Path) -> bool:
    """Says whether a folder has Parquet files or tar archives, and no recordings."""
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
    has_shards = any(is_data_file(name, SHARD_ENDINGS) for name in names)
    return has_shards and not any(map(names_media, names))


def gather(path: Path, request: IngestionRequest) -> LocalManifest:
    """Returns the manifest's own files, and the media that they name by path.

    Media named by a relative path keeps its position relative to the manifest. Media named by an
    absolute path goes to that path within the uploaded folder, where the service looks for it.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own folder and name)
    own = _files_under(path, request) if path.is_dir() else [path]
    relative, absolute = set(own), set[Path]()
    for file in own:
        for address in _paths_in(file, request.columns or Columns()):
            # Only media is uploaded, so that an untrusted manifest cannot leak other local files.
            is_media = (
                names_media(address) or address.rpartition(".")[2].lower() in IMAGE_EXTENSIONS
            )
            target = Path(os.path.normpath(file.parent / address))
            if is_media and os.path.isfile(target):  # noqa: PTH113
                (absolute if address.startswith("/") else relative).add(target)
    folder = path if path.is_dir() else path.parent
    root = os.path.commonpath([folder, *(each.parent for each in relative)])
    files = {each.relative_to(root).as_posix(): each for each in sorted(relative)}
    for each in sorted(absolute):
        if files.setdefault(each.as_posix().lstrip("/"), each) != each:
            message = (
                f"{each} is named by an absolute path, and another file by the same relative one."
            )
            raise Refusal(Code.INVALID_MANIFEST, message)
    name = path.relative_to(root).as_posix()
    return LocalManifest(f"{name}/".removeprefix("./") if path.is_dir() else name, files)


def _files_under(folder: Path, request: IngestionRequest) -> list[Path]:
    patterns = ObjectFilter(request)
    paths = {p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()}
    chosen = [name for name in paths if not patterns.reason_to_skip(name, name)]
    for endings in (SHARD_ENDINGS, TEXT_ENDINGS):
        if found := [paths[name] for name in chosen if is_data_file(name, endings)]:
            return found
    return []


def _paths_in(path: Path, columns: Columns) -> Iterator[str]:
    """Yields the paths in a file's rows. The service reports whatever is wrong with the file."""
    with suppress(PermanentFault, OSError):
        addresses = _addresses_in(_LocalFile(path), columns)
        first = list(islice(addresses, _ROWS_THAT_SHOW_THE_FORM))
        if any(map(as_path, first)):  # if the first rows have only URIs, skip reading the rest
            yield from filter(None, map(as_path, chain(first, addresses)))


def _addresses_in(file: _LocalFile, columns: Columns) -> Iterator[str]:
    if reader := reader_for(file, columns):
        rows = () if reader.holds_media else reader.rows(0)
        return (row.media for row in rows if isinstance(row.media, str))
    listed = read_manifest(lambda: open_stream(file), _no_inventory)
    return (str(row.get("uri")) for _, row in listed if isinstance(row, dict))


def _no_inventory(_uri: str) -> NoReturn:
    raise PermanentFault(Code.INVALID_MANIFEST, "An inventory names no local files.")
