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
from omnispool.ingestions.skips import NOT_FOLLOWED, SkipCounter, counts_by_reason
from omnispool.jobs.validation import parse_model
from omnispool.schemas.ingestions import IngestionRequest, Skip
from omnispool_cli.local_manifests import gather
from omnispool_cli.reports import nothing_to_do, print_dry_run, print_skips
from omnispool_cli.terminal import console, print_json, print_note

_AT_ONCE = 4
# A file is uploaded again unless its stored copy is newer by this much. S3 gives times in whole
# seconds, so a file changed just after its upload could otherwise look up to date.
_CLOCK_SLACK_SECONDS = 2


def as_text(name: str) -> str:
    """Returns a file's name, with a backslash escape for each byte that is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _choose_files(folder: Path, request: dict[str, Any]) -> tuple[dict[str, Path], list[Skip]]:
    """Returns the files that pass the ingestion's filters, and the reasons for skipping others.

    The files are keyed by their paths relative to `folder`.
    """
    as_prefix = parse_model(IngestionRequest, request | {"source": "/", "output": None})
    object_filter, files, skipped = ObjectFilter(as_prefix), {}, SkipCounter()
    for path in sorted(folder.rglob("*")):
        name = as_text(path.relative_to(folder).as_posix())
        if not path.is_file():
            if path.is_symlink() or not os.access(path, os.R_OK):
                skipped.add(NOT_FOLLOWED, name)
        elif reason := object_filter.reason_to_skip(name, name):
            skipped.add(reason, name)
        else:
            files[name] = path
    return files, skipped.explained(as_prefix)


def report_dry_run(folder: Path, request: dict[str, Any], as_json: bool) -> None:
    """Prints what an ingestion of the folder would take and skip, without uploading anything."""
    files, skips = _choose_files(folder, request)
    size = sum(path.stat().st_size for path in files.values())
    if as_json:
        chosen = {"objects": len(files), "bytes": size}
        print_json({"chosen": chosen, "skipped_because": counts_by_reason(skips), "skips": skips})
    else:
        print_dry_run(len(files), size)
        print_skips(skips)
    if not files:
        raise nothing_to_do(as_text(str(folder)), bool(skips))


def upload(client: Client, path: Path, request: dict[str, Any], is_manifest: bool) -> str:
    """Makes the service's copy equal to the local folder or manifest, and returns its URI.

    Only files that are new or changed are sent, so running it again resumes an upload.
    """
    if not (path.is_dir() or (is_manifest and path.is_file())):
        raise Refusal(Code.INPUT_NOT_FOUND, f"{path} is not a folder, a manifest or an s3:// URI.")
    if request.get("watch"):
        raise Refusal(Code.INVALID_REQUEST, "--watch is for an s3:// prefix.")
    if is_manifest:
        start, found = gather(path, parse_model(IngestionRequest, request | {"manifest": "/"}))
        files, skips = {as_text(name): file for name, file in found.items()}, list[Skip]()
    else:
        start, (files, skips) = "", _choose_files(path, request)
    print_skips(skips)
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
    if files:
        print_note(f"Uploading {len(due)} of {len(files)} file(s). A rerun resumes this.")
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        list(track(pool.map(send, due), "Uploading", len(due), console=console, transient=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    for name in stored.keys() - files.keys():
        client.delete_folder_file(folder, name)
    if not files:
        raise nothing_to_do(as_text(str(path)), bool(skips))
    return uri + as_text(start)
