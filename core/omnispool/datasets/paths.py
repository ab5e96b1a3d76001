"""Resolves the media paths in a manifest to URIs."""

import re

from omnispool.errors import Code, Refusal
from omnispool.storage.uris import S3Uri
from omnispool.text import path_in_folder

_HAS_A_SCHEME = re.compile(r"(?i)\s*(?!file:)[a-z][a-z0-9+.-]+://")
_IS_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def as_path(address: str) -> str | None:
    """Returns a path with forward slashes, or None if the address is a URI."""
    if _HAS_A_SCHEME.match(address):
        return None
    return address.removeprefix("file://").replace("\\", "/")


def resolve(address: str, manifest: S3Uri) -> str:
    """Turns a manifest's path or URI into a full URI. The caller checks the right to read it.

    An absolute path works only if the manifest is in an uploaded folder. `omnispool ingest` uploads
    the file `/a/b.wav` as `a/b.wav` in that folder, so the path is resolved from there.
    """
    path = as_path(address)
    if path is None:
        return address
    segments = manifest.key.split("/")[:-1]
    if _IS_ABSOLUTE.match(path):
        in_folder = path_in_folder(str(manifest))
        if in_folder is None:
            message = (
                f"{address[:200]!r} is a path on some machine. Make it relative to the manifest's "
                "folder, or run `omnispool ingest` on that machine."
            )
            raise Refusal(Code.INVALID_URI, message)
        segments = manifest.key.removesuffix(in_folder).split("/")[:-1]
    for segment in path.split("/"):
        if segment == ".." and not segments:
            raise Refusal(Code.INVALID_URI, f"{address[:200]!r} leads out of the bucket.")
        if segment == "..":
            segments.pop()
        elif segment not in ("", "."):
            segments.append(segment)
    return str(S3Uri(manifest.bucket, "/".join(segments)))
