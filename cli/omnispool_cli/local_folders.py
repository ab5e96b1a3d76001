"""Uploading a local folder or manifest, so that the service can ingest it."""

import hashlib
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rich.progress import track

from omnispool.client import Client
from omnispool.errors import Code, Refusal
from omnispool.ingestions.object_filter import ObjectFilter
from omnispool.jobs.validation import parse_model
from omnispool.schemas.ingestions import IngestionRequest
from omnispool_cli.terminal import console, print_note

_AT_ONCE = 4
# S3 gives times in whole seconds, so a file changed just after its upload could look older.
_CLOCK_SLACK_SECONDS = 2


def as_text(name: str) -> str:
    """Returns a file's name, with a backslash escape for each byte that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def chosen_files(folder: Path, request: dict[str, Any]) -> dict[str, Path]:
    """Returns the files that pass the ingestion's filters, by their relative names."""
    as_prefix = request | {"source": "/", "output": None}
    object_filter = ObjectFilter(parse_model(IngestionRequest, as_prefix))
    files = {}
    for path in sorted(folder.rglob("*")):
        name = as_text(path.relative_to(folder).as_posix())
        if path.is_file() and not object_filter.reason_to_skip(name, name):
            files[name] = path
    return files


def upload(client: Client, path: Path, request: dict[str, Any], is_manifest: bool) -> str:
    """Makes the service's copy equal to the local folder or manifest, and returns its URI.

    Only files that are new or changed are sent, so running it again resumes an upload.
    """
    if not (path.is_file() if is_manifest else path.is_dir()):
        raise Refusal(Code.INPUT_NOT_FOUND, f"{path} is not a folder, a manifest or an s3:// URI.")
    if request["watch"]:
        raise Refusal(Code.INVALID_REQUEST, "--watch is for an s3:// prefix.")
    files = {"manifest": path} if is_manifest else chosen_files(path, request)
    origin = os.fsencode(f"{socket.gethostname()}:{path.resolve()}")
    folder = hashlib.sha256(origin).hexdigest()[:20]
    uri, stored = client.list_folder(folder)

    def is_current(name: str) -> bool:
        here, there = files[name].stat(), stored.get(name)
        changed_at = max(here.st_mtime, here.st_ctime) + _CLOCK_SLACK_SECONDS
        return (
            there is not None
            and there.size == here.st_size
            and there.stored_at.timestamp() > changed_at
        )

    def send(name: str) -> None:
        try:
            client.put_folder_file(folder, name, files[name])
        except OSError as error:
            raise Refusal(
                Code.INPUT_FORBIDDEN, f"Cannot read {files[name]}: {error.strerror}."
            ) from None

    due = [name for name in files if not is_current(name)]
    print_note(f"Uploading {len(due)} of {len(files)} file(s). A rerun resumes this.")
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        list(track(pool.map(send, due), "Uploading", len(due), console=console, transient=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    for name in stored.keys() - files.keys():
        client.delete_folder_file(folder, name)
    return f"{uri}manifest" if is_manifest else uri
