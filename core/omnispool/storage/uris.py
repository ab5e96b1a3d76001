"""S3 addresses: which ones users may read and write, and the keys of the service's objects."""

import hashlib
import re
from typing import NamedTuple

from omnispool.errors import Code, Refusal
from omnispool.ids import JOB_ID, id_pattern
from omnispool.schemas.keys import ALL_RIGHTS, KeyRights
from omnispool.settings import Settings
from omnispool.text import path_in_folder, redact

MAX_KEY_BYTES = 1024
UPLOADS, RESULTS, FOLDERS = "uploads/", "results/", "folders/"
FILES, PROBES, PACKS = f"{UPLOADS}files/", f"{UPLOADS}probes/", f"{UPLOADS}packs/"
# The artifacts of a result that hold sound, with the extension of each.
AUDIO_ARTIFACTS = {"audio": "flac", "clips": "tar"}

_BUCKET = re.compile(r"[\w.-]{3,255}", re.ASCII)
_DOT_SEGMENT = re.compile(r"(^|[/\\])\.\.?([/\\]|\Z)")
_JOB_KEY = re.compile(f"(?:uploads|results)/({JOB_ID.pattern})/.+")
_FILE_KEY = re.compile(f"{FILES}({id_pattern('file').pattern})")
_DIRECT_UPLOAD = re.compile(f"{FOLDERS}[0-9a-f]{{24}}/uploads/{id_pattern('upl').pattern}/")
_OURS = re.compile(r"[/\\]*(uploads|results|folders)[/\\]")


class S3Uri(NamedTuple):
    bucket: str
    key: str

    @classmethod
    def parse(cls, uri: str) -> "S3Uri":
        """Splits `s3://bucket/key`, without decoding the key."""
        # A URL parser would be wrong here: `#`, `?` and `%` are ordinary characters in a key.
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        return cls(bucket, key)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    @property
    def label(self) -> str:
        """The name to show in messages: an uploaded file's own path, or else the full address."""
        return path_in_folder(str(self)) or str(self)


def check_s3_source(
    text: str,
    settings: Settings,
    param: str,
    *,
    owner: str | None = None,
    rights: KeyRights = ALL_RIGHTS,
    is_prefix: bool = False,
) -> None:
    """Refuses an address that jobs may not read.

    With `owner`, that owner's uploaded folders are allowed too, whatever the API key's `rights`.
    """
    uri = _checked_address(text, settings, param, owner, is_prefix)
    if owner is None or not _is_under(uri, [f"s3://{settings.s3_bucket}/{folders_prefix(owner)}"]):
        _check_listed(uri, param, "sources", settings.allowed_sources, rights.sources)


def check_s3_output(
    text: str, settings: Settings, rights: KeyRights = ALL_RIGHTS, param: str = "output"
) -> None:
    """Refuses an address that may not be written to. Uploaded folders are never writable."""
    uri = _checked_address(text, settings, param, None, is_prefix=True)
    of_key = rights.sources if rights.outputs is None else rights.outputs
    _check_listed(
        uri, param, "outputs", settings.allowed_outputs or settings.allowed_sources, of_key
    )


def _checked_address(
    text: str, settings: Settings, param: str, owner: str | None, is_prefix: bool
) -> S3Uri:
    uri = S3Uri.parse(text)
    if not _BUCKET.fullmatch(uri.bucket) or not (uri.key or is_prefix) or "\0" in uri.key:
        raise Refusal(Code.INVALID_URI, f"{text!r} should be s3://bucket/key.", param=param)
    if len(uri.key.encode()) > MAX_KEY_BYTES:
        raise Refusal(Code.INVALID_URI, f"S3 keys have at most {MAX_KEY_BYTES} bytes.", param=param)
    # Some stores resolve `..` as a file system does, which could escape an allowed prefix.
    if _DOT_SEGMENT.search(uri.key):
        message = f"{text!r} has a `.` or `..` segment. Copy the object to a key without one."
        raise Refusal(Code.INVALID_URI, message, param=param)
    if is_private(uri, settings, owner):
        message = f"{text!r} is among the service's own uploads and results, which are private."
        raise Refusal(Code.SOURCE_NOT_ALLOWED, message, param=param, status=403)
    return uri


def _is_under(uri: S3Uri, prefixes: list[str]) -> bool:
    allowed = map(S3Uri.parse, prefixes)
    return any(uri.bucket == bucket and uri.key.startswith(prefix) for bucket, prefix in allowed)


def _check_listed(
    uri: S3Uri, param: str, kind: str, of_deployment: list[str], of_key: list[str] | None
) -> None:
    # Check the API key's allowed prefixes before the deployment's, so that a refusal reveals
    # nothing about the prefixes that other keys may use.
    if of_key is not None and not _is_under(uri, of_key):
        listed = ", ".join(of_key)[:500] or "it has none"
        problem = (
            f"is not under this key's `{kind}`: {listed}. An admin can add it with: "
            "omnispool keys update"
        )
    elif not _is_under(uri, of_deployment):
        problem = (
            f"is not under a bucket or prefix in OMNISPOOL_ALLOWED_{kind.upper()}. Ask the "
            "operator to add it, which for a local stack is: omnispool up --source"
        )
    else:
        return
    raise Refusal(Code.SOURCE_NOT_ALLOWED, f"{str(uri)!r} {problem}", param=param, status=403)


def is_private(uri: S3Uri, settings: Settings, owner: str | None) -> bool:
    """Returns whether `uri` is one of the service's own objects, outside `owner`'s folders."""
    if uri.bucket.lower() != settings.s3_bucket.lower() or not _OURS.match(uri.key):
        return False
    return owner is None or not uri.key.startswith(folders_prefix(owner))


def folders_prefix(owner: str) -> str:
    return f"{FOLDERS}{owner_tag(owner)}/"


def direct_upload_prefix(owner: str, upload_id: str) -> str:
    """Returns the prefix, within the owner's folders, of a file uploaded directly to S3."""
    return f"{folders_prefix(owner)}uploads/{upload_id}/"


def direct_upload_of(key: str, owner: str | None = None) -> str | None:
    """Returns the `direct_upload_prefix` that `key` is under, or None.

    With `owner`, another owner's upload gives None too.
    """
    found = _DIRECT_UPLOAD.match(key)
    return found[0] if found and (owner is None or key.startswith(folders_prefix(owner))) else None


def file_key(content_id: str) -> str:
    """Returns the key of a batch's input or output file."""
    return f"{FILES}{content_id}"


def file_of(key: str) -> str | None:
    """Returns the content id in a key made by `file_key`, or None for any other key."""
    found = _FILE_KEY.fullmatch(key)
    return found[1] if found else None


def job_of(key: str) -> str | None:
    """Returns the id of the job whose upload or result this is, or None for any other key."""
    found = _JOB_KEY.fullmatch(key)
    return found[1] if found else None


def owner_tag(owner: str) -> str:
    """Returns a hash of the owner's name, which unlike the name is safe to use in a key."""
    return hashlib.sha256(owner.encode()).hexdigest()[:24]


def upload_prefix(job_id: str) -> str:
    return f"{UPLOADS}{job_id}/"


def upload_key(job_id: str, index: int) -> str:
    return f"{upload_prefix(job_id)}{index}"


def download_prefix(job_id: str) -> str:
    """Returns the prefix under which a job's URL input is copied, for its steps to read."""
    return f"{upload_prefix(job_id)}download/"


def audio_prefix(job_id: str) -> str:
    """Returns the prefix of a job's redacted audio and clips.

    Unlike results, these are not stored under one attempt's `result_prefix`, since the final result
    may use audio that an earlier attempt wrote.
    """
    return f"{result_prefix(job_id)}audio/"


def audio_key(job_id: str, lease: int, artifact: str) -> str:
    return f"{audio_prefix(job_id)}{lease}.{AUDIO_ARTIFACTS[artifact]}"


def corrected_audio_prefix(job_id: str, version: int) -> str:
    return f"{audio_prefix(job_id)}version-{version}/"


def pictures_prefix(job_id: str) -> str:
    """Returns the prefix of a job's keyframes, which any of its steps may write."""
    return f"{result_prefix(job_id)}pictures/"


def result_prefix(job_id: str, lease: int | None = None) -> str:
    """Returns the prefix of a job's results, or of those written under one lease.

    Each lease has its own prefix, so that a stale worker cannot overwrite a newer result.
    """
    return f"{RESULTS}{job_id}/" if lease is None else f"{RESULTS}{job_id}/{lease}/"


def without_secrets(uri: str) -> str:
    """Returns an address that is safe to show: a URL without its credentials or signature."""
    return uri if uri.startswith("s3://") else redact(uri.strip().replace(" ", "%20"))


def host_only(webhook_url: str) -> str:
    """Returns only the scheme and host of a webhook, since chat tools put a secret in the path."""
    scheme, _, rest = webhook_url.strip().partition("://")
    authority = re.split(r"[/?#\\]", rest)[0]
    return f"{scheme}://{authority.rpartition('@')[2]}"
