"""Writing an ingestion's large output as a few numbered files."""

import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import IO

from omnispool.ingestions.spec import IngestionSpec
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_guard import Output, is_intact
from omnispool_scheduler.ingestions.output_writer import write_own_file

BYTES_A_FILE = 256 * 1024**2


def write_numbered_files(
    context: IngestionContext,
    spec: IngestionSpec,
    uri_of: Callable[[int], str],
    content_type: str,
    fill: Callable[[IO[bytes], int], bool],
) -> list[str]:
    """Writes files until `fill` returns False for lack of content, and returns their URIs.

    An earlier run may have written more files, whose rows would be read along with this run's.
    Those are replaced by empty ones, since the service may have no right to delete.
    """
    uris: list[str] = []
    for number in count():
        with tempfile.NamedTemporaryFile() as file:
            uri, has_content = uri_of(number), fill(file, number)
            if not has_content and not is_intact(context.objects, spec, uri):
                break
            write_whole_file(context, spec, uri, content_type, file)
            uris += [uri] * has_content
    return uris


def write_whole_file(
    context: IngestionContext, spec: IngestionSpec, uri: str, content_type: str, file: IO[bytes]
) -> None:
    file.flush()
    write_own_file(context, spec, Output(uri, content_type, lambda _: False), Path(file.name))
