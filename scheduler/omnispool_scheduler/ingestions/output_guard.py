"""Never replacing an object that omnispool did not write, or that has changed since.

Each output carries a mark in its S3 metadata: a digest of its owner, address and content. The mark
is written with the object, so no crash can separate the two, and any edit invalidates it.

An output has no mark if it was copied by a tool that drops metadata, or was written by release
0.2.0 or earlier. It is then compared with what can be rendered from the database.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from omnispool.errors import Code, PermanentFault
from omnispool.ingestions.spec import IngestionSpec, digest_of
from omnispool.storage.objects import ExistingOutput, ObjectStore, OutputChanged
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions.outputs import output_digest

Replaceable = ExistingOutput | Literal["nothing", "anything"]
_TRIES = 4


@dataclass(frozen=True)
class Output:
    uri: str
    content_type: str
    # Says whether an object that lacks omnispool's mark in its S3 metadata has the content that
    # omnispool once wrote at this address.
    is_ours_unmarked: Callable[[ExistingOutput], bool]


def is_intact(objects: ObjectStore, spec: IngestionSpec, uri: str) -> bool:
    """Says whether the output at `uri` exists and is unchanged since omnispool wrote it."""
    existing = objects.inspect(S3Uri.parse(uri))
    return existing is not None and existing.mark == _mark(spec, uri, existing.sha256)


def check_replaceable(objects: ObjectStore, spec: IngestionSpec, output: Output) -> Replaceable:
    """Returns what the output may be written over, or raises `output_exists`."""
    if spec.request.overwrite:
        return "anything"
    existing = objects.inspect(S3Uri.parse(output.uri))
    if existing is None:
        return "nothing"
    if existing.mark == _mark(spec, output.uri, existing.sha256):
        return existing
    if existing.mark is None and output.is_ours_unmarked(existing):
        return existing
    raise output_exists(output.uri, "omnispool did not write it, or it has been changed since")


def write_output(
    objects: ObjectStore,
    spec: IngestionSpec,
    output: Output,
    content: bytes | Path,
    over: Replaceable,
) -> None:
    """Writes the output, provided that the S3 object has not changed since it was checked.

    `over` is what `check_replaceable` returned. If the object has changed, the check is repeated
    before another try.
    """
    mark = _mark(spec, output.uri, _sha256(content))
    for _ in range(_TRIES):
        try:
            return objects.write(S3Uri.parse(output.uri), content, output.content_type, mark, over)
        except OutputChanged:
            over = check_replaceable(objects, spec, output)
    raise output_exists(
        output.uri, "it keeps changing, or the service lacks s3:GetObject to check it"
    )


def parsed_json(existing: ExistingOutput) -> Any:
    """Returns the object's content as parsed JSON, or None if it is not JSON or is too large."""
    with suppress(ValueError, RecursionError):
        return json.loads(existing.content or b"")
    return None


def _mark(spec: IngestionSpec, uri: str, sha256: str | None) -> str:
    return digest_of(spec.owner, output_digest(uri).hex, sha256).hex


def _sha256(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def output_exists(uri: str, why: str) -> PermanentFault:
    message = (
        f"{uri} exists, and was left alone: {why}. Move it away and retry, or run the ingestion "
        "again with `overwrite`."
    )
    return PermanentFault(Code.OUTPUT_EXISTS, message)
