"""S3 addresses, and which of them jobs may read."""

import re
from typing import NamedTuple

from omnispool.errors import Code, Refusal
from omnispool.settings import Settings
from omnispool.text import redact

MAX_KEY_BYTES = 1024


class S3Uri(NamedTuple):
    bucket: str
    key: str

    @classmethod
    def parse(cls, uri: str) -> "S3Uri":
        # Not a URL parser: `#`, `?` and `%` are ordinary characters of a key.
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        return cls(bucket, key)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"


def check_s3_source(text: str, settings: Settings, param: str) -> None:
    uri = S3Uri.parse(text)
    if not re.fullmatch(r"[\w.-]{3,255}", uri.bucket, re.ASCII) or not uri.key:
        raise Refusal(Code.INVALID_URI, f"{text!r} should be s3://bucket/key.", param=param)
    if len(uri.key.encode()) > MAX_KEY_BYTES:
        raise Refusal(Code.INVALID_URI, f"S3 keys have at most {MAX_KEY_BYTES} bytes.", param=param)
    # Some stores resolve these as a file system would, which would step out of an allowed prefix.
    if {".", ".."} & set(re.split(r"[/\\]", uri.key)):
        raise Refusal(
            Code.INVALID_URI,
            f"{text!r} has a `.` or `..` segment. Copy the object to a key without one.",
            param=param,
        )
    if uri.bucket.lower() == settings.s3_bucket.lower() and _is_ours(uri.key):
        raise Refusal(
            Code.SOURCE_NOT_ALLOWED,
            f"{text!r} is among the service's own uploads and results, which jobs cannot name.",
            param=param,
            status=403,
        )
    allowed = map(S3Uri.parse, settings.allowed_sources)
    if not any(uri.bucket == bucket and uri.key.startswith(prefix) for bucket, prefix in allowed):
        raise Refusal(
            Code.SOURCE_NOT_ALLOWED,
            f"Jobs may not read {text!r}. Upload the file, or ask the operator to add its "
            "bucket or prefix to OMNISPOOL_ALLOWED_SOURCES.",
            param=param,
            status=403,
        )


def _is_ours(key: str) -> bool:
    return re.match(r"[/\\]*(uploads|results)[/\\]", key) is not None


def upload_prefix(job_id: str) -> str:
    return f"uploads/{job_id}/"


def result_prefix(job_id: str, lease: int | None = None) -> str:
    """Each lease writes under its own prefix, so a stale worker cannot overwrite a result."""
    return f"results/{job_id}/" if lease is None else f"results/{job_id}/{lease}/"


def without_secrets(uri: str) -> str:
    """An address as it may be shown: a signed URL loses its signature, an S3 key stays whole."""
    return uri if uri.startswith("s3://") else redact(uri.replace(" ", "%20"))
