"""Types and checks shared by OpenAI's transcription and chat requests."""

import base64
import binascii
import mimetypes
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes

from omnispool.errors import Code, Refusal
from omnispool.jobs.admission import check_source
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.keys import KeyRights
from omnispool.schemas.requests import MAX_URI_LENGTH, JobOptions, StoredInput
from omnispool.settings import Settings
from omnispool.storage.uris import S3Uri, upload_key

# Failures for which the service is to blame, not the request. They answer 500, and sending the same
# request again runs the job again.
OUR_FAULTS = (
    Code.WORKER_LOST,
    Code.STORAGE_ERROR,
    Code.INTERNAL_ERROR,
    Code.ENGINE_ERROR,
    Code.HELPER_MODEL_UNAVAILABLE,
    Code.TIMEOUT,
)

# A data URL with more %-escapes is refused, since decoding each takes about 200 bytes of memory.
_MOST_ESCAPES = 250_000
_DATA_URL = re.compile(r"(?i)data:([^;,]{0,200})([^,]{0,200}),")


@dataclass(frozen=True)
class Media:
    """A media file in a request, given by `url`, inline as `content`, or as an earlier upload."""

    param: str
    url: str = ""
    content: bytes = b""
    extension: str = ""
    earlier_upload: S3Uri | None = None


@dataclass(frozen=True)
class Call:
    """An OpenAI request as a job's options and media, with the form of reply that it wants."""

    options: JobOptions
    media: list[Media] = field(default_factory=list)
    response_format: str = "json"
    stream: bool = False
    streams_usage: bool = False
    is_ephemeral: bool = False  # erase the job once its reply has been delivered
    follows_job: str | None = None  # the id of the job whose conversation this call continues
    runs_in_background: bool = False


def unsupported(name: str, advice: str) -> Refusal:
    return Refusal(
        Code.UNSUPPORTED_OPTION, f"`{name[:100]}` {advice}", param=name[:100], status=400
    )


def media_at(url: object, param: str) -> Media:
    """Decodes a data URL. Any other URL is kept for a worker to fetch."""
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
    """Decodes standard or URL-safe base64, with or without line breaks and padding."""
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
) -> tuple[list[StoredInput], dict[str, Any]]:
    """Returns the job's inputs, and the uploads that the caller must store.

    Each upload maps an S3 key to the bytes to write there, or to the object to copy there.
    """
    inputs, uploads = [], {}
    for index, media in enumerate(call.media):
        if media.url:
            check_source(media.url, settings, media.param, owner, rights)
            inputs.append(StoredInput(uri=media.url))
        else:
            key = upload_key(job_id, index)
            uploads[key] = media.earlier_upload or media.content
            uri = str(S3Uri(settings.s3_bucket, key))
            inputs.append(StoredInput(uri=uri, filename=f"input-{index}{media.extension}"))
    return inputs, uploads


def check_succeeded(job: JobSummary, param: str) -> None:
    """Raises a Refusal if the ended job failed or was cancelled."""
    if job.error:
        status = 500 if job.error.code in OUR_FAULTS else 400
        raise Refusal(job.error.code, job.error.message, param=param, status=status)
    if job.status != "succeeded":
        raise Refusal(Code.WRONG_STATUS, f"The job {job.id} was cancelled.", status=409)
