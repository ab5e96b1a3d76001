"""What OpenAI's transcriptions and chats have in common."""

import base64
import binascii
import mimetypes
import re
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from omnispool.errors import Code, Refusal
from omnispool.jobs.admission import check_source
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.keys import KeyRights
from omnispool.schemas.requests import MAX_URI_LENGTH, JobOptions, StoredInput
from omnispool.settings import Settings
from omnispool.storage.uris import S3Uri, upload_key

# Failures that are ours and not the request's. Sending it again starts a new run.
OUR_FAULTS = (
    Code.WORKER_LOST,
    Code.STORAGE_ERROR,
    Code.INTERNAL_ERROR,
    Code.ENGINE_ERROR,
    Code.HELPER_MODEL_UNAVAILABLE,
    Code.TIMEOUT,
)

_MOST_ESCAPES = 250_000  # decoding takes some 200 bytes of memory for each
_DATA_URL = re.compile(r"(?i)data:([^;,]{0,200})([^,]{0,200}),")


@dataclass(frozen=True)
class Media:
    """Holds a file that a request names by its URL, or has inside it."""

    param: str
    url: str = ""
    content: bytes = b""
    extension: str = ""


@dataclass(frozen=True)
class Call:
    """Holds one of OpenAI's requests as a job, and how it wants to be answered."""

    options: JobOptions
    media: list[Media] = field(default_factory=list)
    response_format: str = "json"
    stream: bool = False
    streams_usage: bool = False
    is_ephemeral: bool = False  # its job is erased once it has been delivered


def unsupported(name: str, advice: str) -> Refusal:
    """Returns the refusal for something that OpenAI has and omnispool lacks."""
    return Refusal(
        Code.UNSUPPORTED_OPTION, f"`{name[:100]}` {advice}", param=name[:100], status=400
    )


def media_at(url: object, param: str) -> Media:
    """Reads a data URL, and keeps any other for a worker to fetch."""
    if not isinstance(url, str) or not url:
        message = f"`{param}` should be an s3://, http(s):// or data URL."
        raise Refusal(Code.INVALID_REQUEST, message, param=param)
    if not (header := _DATA_URL.match(url)):
        if len(url) > MAX_URI_LENGTH:
            message = f"`{param}` is too long for a URL. A data URL starts `data:TYPE;base64,`."
            raise Refusal(Code.INVALID_URI, message, param=param)
        return Media(param, url)
    extension, data = mimetypes.guess_extension(header[1].lower()) or "", url[header.end() :]
    if header[2].lower().endswith(";base64"):
        return media_in_base64(data, param, extension)
    return _not_empty(Media(param, content=_unquoted(data, param), extension=extension))


def media_in_base64(data: str, param: str, extension: str) -> Media:
    """Decodes either alphabet, with or without line breaks and padding."""
    try:
        bare = _unquoted(data, param).translate(None, b" \t\r\n=")
        content = base64.b64decode(bare + b"=" * (-len(bare) % 4), b"-_", validate=True)
    except binascii.Error as error:
        message = f"`{param}` is not valid base64: {error}."
        raise Refusal(Code.INVALID_REQUEST, message, param=param) from None
    return _not_empty(Media(param, content=content, extension=extension))


def _unquoted(data: str, param: str) -> bytes:
    if data.count("%") > _MOST_ESCAPES:
        message = (
            f"`{param}` has more than {_MOST_ESCAPES} escapes with %. Write it in plain base64."
        )
        raise Refusal(Code.REQUEST_TOO_LARGE, message, param=param, status=413)
    return unquote_to_bytes(data)


def _not_empty(media: Media) -> Media:
    if not media.content:
        raise Refusal(Code.EMPTY_FILE, f"`{media.param}` is empty (0 bytes).", param=media.param)
    return media


def inputs_of(
    call: Call, job_id: str, settings: Settings, owner: str, rights: KeyRights
) -> tuple[list[StoredInput], dict[str, bytes]]:
    """Returns the job's inputs, and by their keys the uploads that have to be stored for it."""
    inputs, uploads = [], {}
    for index, media in enumerate(call.media):
        if media.url:
            check_source(media.url, settings, media.param, owner, rights)
            inputs.append(StoredInput(uri=media.url))
        else:
            key = upload_key(job_id, index)
            uploads[key] = media.content
            uri = str(S3Uri(settings.s3_bucket, key))
            inputs.append(StoredInput(uri=uri, filename=f"input-{index}{media.extension}"))
    return inputs, uploads


def check_succeeded(job: JobSummary, param: str) -> None:
    """Refuses the request for an ended job that has no result."""
    if job.error:
        status = 500 if job.error.code in OUR_FAULTS else 400
        raise Refusal(job.error.code, job.error.message, param=param, status=status)
    if job.status != "succeeded":
        raise Refusal(Code.WRONG_STATUS, f"The job {job.id} was cancelled.", status=409)
