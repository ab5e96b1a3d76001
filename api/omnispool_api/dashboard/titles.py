"""The titles of ingestions and the names of downloaded files."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from omnispool.schemas.ingestions import Ingestion
from omnispool.schemas.jobs import JobSummary
from omnispool.storage.uris import FILES, S3Uri
from omnispool.text import is_in_an_uploaded_folder

_NOT_IN_A_FILES_NAME = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\u202a-\u202e\u2066-\u2069]+')
_MAX_NAME_BYTES = 200


def title_of(ingestion: Ingestion) -> str:
    """Returns the ingestion's name, or else its source without the service's own prefixes."""
    uri = ingestion.source or ingestion.manifest or ""
    if ingestion.name:
        return ingestion.name
    if S3Uri.parse(uri).key.startswith(FILES):
        return "A batch of requests"
    if is_in_an_uploaded_folder(uri):
        return "Uploaded " + uri.split("/", 5)[5].rstrip("/")
    return uri


def name_for_download(work: JobSummary | Ingestion, extension: str) -> str:
    """Returns a safe file name, based on the job's recording or the ingestion's folder."""
    if isinstance(work, Ingestion):
        stem = PurePosixPath(title_of(work)).name
    elif work.inputs and work.label.lower().startswith(("http://", "https://")):
        stem = PurePosixPath(unquote(urlsplit(work.label).path)).stem
    else:
        stem = PurePosixPath(work.label).stem
    stem = _NOT_IN_A_FILES_NAME.sub("_", stem).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return f"{stem.strip(' .') or work.id}.{extension}"
