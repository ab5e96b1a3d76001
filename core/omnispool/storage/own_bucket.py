"""The service's own bucket. Any failure to use it raises Outage."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any

import structlog
from botocore.exceptions import ClientError

from omnispool.errors import Code, Outage, Refusal
from omnispool.settings import Settings
from omnispool.storage.aws_clients import S3Clients
from omnispool.storage.failures import (
    CREDENTIALS_ARE_MISSING,
    S3_ERRORS,
    code_of,
    error_text,
    status_of,
)
from omnispool.storage.uris import PROBES, S3Uri

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

log = structlog.get_logger()

_CORS_RULE = "omnispool-uploads"
_LASTING_PROBE = "probe"
# In these regions CreateBucket takes no LocationConstraint. "auto" is Cloudflare R2's region.
_UNNAMED_REGIONS = ("us-east-1", "aws-global", "auto")
_DENIED_OR_UNSUPPORTED = (403, 501)  # we lack the permission, or the store lacks the operation


@dataclass(frozen=True)
class ListedObject:
    key: str
    etag: str
    size: int
    written_at: datetime

    @classmethod
    def of(cls, entry: Any) -> "ListedObject":
        """Converts an entry of a boto3 listing."""
        return cls(entry["Key"], entry.get("ETag", ""), entry.get("Size", 0), entry["LastModified"])


class OwnBucket:
    def __init__(self, settings: Settings, read_timeout: float) -> None:
        self.bucket = settings.s3_bucket
        self._settings, self._clients = settings, S3Clients(settings, read_timeout)
        # Missing credentials are not fatal here: each later S3 call looks for them again.
        with suppress(*CREDENTIALS_ARE_MISSING):
            self._clients.of(self.bucket)

    @property
    def _s3(self) -> "S3Client":
        return self._clients.of(self.bucket)

    def uri(self, key: str) -> str:
        return str(S3Uri(self.bucket, key))

    @contextmanager
    def _own_bucket(self) -> Iterator[None]:
        try:
            yield
        except S3_ERRORS as error:
            raise Outage(
                f"The S3 bucket {self.bucket!r} cannot be used ({error_text(error)})."
            ) from error

    def ping(self) -> None:
        """Raises an Outage unless the service's bucket answers."""
        with self._own_bucket():
            self._s3.head_bucket(Bucket=self.bucket)

    def check_reading(self) -> None:
        """Raises Outage unless a probe object can be read. The probe is written if missing."""
        with self._own_bucket():
            try:
                self._read_probe(_LASTING_PROBE)
            except ClientError as error:
                # Without the ListBucket permission, a missing object gives 403.
                if status_of(error) not in (403, 404):
                    raise
                self.put(_LASTING_PROBE, b"probe", "text/plain")
                self._read_probe(_LASTING_PROBE)

    def check_round_trip(self) -> None:
        """Raises an Outage unless an object can be written and read back."""
        # Use a new key each time, since some stores allow only one write a second to a key.
        key = PROBES + secrets.token_hex(8)
        self.put(key, b"probe", "text/plain")
        with self._own_bucket():
            self._read_probe(key)
        with suppress(Outage):  # the scheduler deletes leftover probes
            self.delete([key])

    def _read_probe(self, key: str) -> None:
        self._s3.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def create_bucket(self, name: str) -> None:
        """Creates the bucket if it is missing, in the region that its client is configured for."""
        with self._own_bucket():
            s3 = self._clients.of(name)
            try:
                s3.head_bucket(Bucket=name)
            except ClientError as error:
                if status_of(error) != 404:
                    raise
                region, options = s3.meta.region_name, dict[str, Any]()
                if region not in _UNNAMED_REGIONS:
                    options["CreateBucketConfiguration"] = {"LocationConstraint": region}
                s3.create_bucket(Bucket=name, **options)

    def put(self, key: str, data: bytes | IO[bytes], content_type: str) -> None:
        with self._own_bucket():
            self._s3.put_object(Bucket=self.bucket, Key=key, Body=data, ContentType=content_type)

    def put_large(self, key: str, file: IO[bytes]) -> None:
        """Writes a file of any size in the service's bucket, in parts if it needs them."""
        file.seek(0)
        with self._own_bucket():
            self._s3.upload_fileobj(file, self.bucket, key)

    def list_own(self, prefix: str) -> Iterator[ListedObject]:
        after, more = "", True
        while more:
            with self._own_bucket():
                found, more = self._list_page(S3Uri(self.bucket, prefix), after)
            yield from found
            after = found[-1].key if found else after

    def list_folders(self, prefix: str) -> Iterator[str]:
        """Yields the name of each folder right under a prefix of the service's bucket."""
        with self._own_bucket():
            pages = self._s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self.bucket, Prefix=prefix, Delimiter="/"):
                for folder in page.get("CommonPrefixes", []):
                    yield folder["Prefix"].removeprefix(prefix).rstrip("/")

    def _list_page(self, prefix: S3Uri, after: str) -> tuple[list[ListedObject], bool]:
        # Page by key rather than by continuation token, so that a saved cursor never expires.
        pages = self._clients.of(prefix.bucket).get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=prefix.bucket, Prefix=prefix.key, StartAfter=after):
            if entries := page.get("Contents"):  # a page may be empty although more follow
                return list(map(ListedObject.of, entries)), page["IsTruncated"]
        return [], False

    def list_hidden(self, prefix: str) -> Iterator[ListedObject]:
        """Yields the keys whose latest version is a delete marker, if we may list versions."""
        with self._own_bucket():
            # SeaweedFS lists versions far more slowly than objects, even in an unversioned bucket.
            if not self._may_have_versions():
                return
            try:
                for page in self._versions(prefix):
                    markers = page.get("DeleteMarkers", [])
                    yield from (ListedObject.of(each) for each in markers if each["IsLatest"])
            except ClientError as error:
                if status_of(error) not in _DENIED_OR_UNSUPPORTED:
                    raise

    def list_own_and_hidden(self, prefix: str) -> Iterator[ListedObject]:
        yield from self.list_own(prefix)
        yield from self.list_hidden(prefix)

    def _may_have_versions(self) -> bool:
        try:
            # The status is absent only if versioning has never been enabled.
            return bool(self._s3.get_bucket_versioning(Bucket=self.bucket).get("Status"))
        except ClientError as error:
            if status_of(error) not in _DENIED_OR_UNSUPPORTED:
                raise
            return True

    def _versions(self, prefix: str) -> Iterable[Any]:
        pages = self._s3.get_paginator("list_object_versions")
        return pages.paginate(Bucket=self.bucket, Prefix=prefix)

    def delete(self, keys: Iterable[str]) -> None:
        """Deletes these keys with all their versions, and logs an error if any version remains."""
        if problem := self._delete(keys):
            log.error("old versions remain", error=problem)

    def delete_prefix(self, prefix: str) -> None:
        self.delete(entry.key for entry in self.list_own(prefix))

    def erase(self, keys: Iterable[str] = (), prefixes: Iterable[str] = ()) -> None:
        """Deletes objects at a user's request, and raises a Refusal if any version remains."""
        listed = [entry.key for prefix in prefixes for entry in self.list_own_and_hidden(prefix)]
        if problem := self._delete([*keys, *listed]):
            raise Refusal(Code.STORAGE_ERROR, problem, status=500)

    def _delete(self, keys: Iterable[str]) -> str | None:
        problem = None
        with self._own_bucket():
            # Delete one by one, because stores disagree about the checksum that DeleteObjects
            # needs.
            for key in keys:
                if self._s3.delete_object(Bucket=self.bucket, Key=key).get("DeleteMarker"):
                    problem = self._delete_versions(key) or problem
        return problem

    def _delete_versions(self, key: str) -> str | None:
        """Deletes every version of a key, and returns a message for the user if that is refused.

        Delete markers go last, so that no old version becomes visible in between.
        """
        try:
            pages = list(self._versions(key))
            for kind in ("Versions", "DeleteMarkers"):
                for found in (v for page in pages for v in page.get(kind, []) if v["Key"] == key):
                    self._s3.delete_object(
                        Bucket=self.bucket, Key=key, VersionId=found["VersionId"]
                    )
        except ClientError as error:
            if status_of(error) not in _DENIED_OR_UNSUPPORTED:
                raise
            return (
                f"It is deleted, but the bucket keeps old versions ({error_text(error)}). Removing "
                "them needs s3:ListBucketVersions, s3:DeleteObjectVersion and no Object Lock."
            )
        return None

    def allow_uploads_from(self, origins: list[str]) -> None:
        """Adds a CORS rule that lets these origins upload to the bucket, keeping other rules."""
        rules: list[Any] = []
        with self._own_bucket():
            try:
                rules = self._s3.get_bucket_cors(Bucket=self.bucket)["CORSRules"]
            except ClientError as error:
                if code_of(error) != "NoSuchCORSConfiguration":
                    raise
            ours = {"AllowedOrigins": origins, "AllowedMethods": ["PUT"], "AllowedHeaders": ["*"]}
            ours_in_full = ours | {"ID": _CORS_RULE, "ExposeHeaders": ["ETag"]}
            rules = [*(rule for rule in rules if rule.get("ID") != _CORS_RULE), ours_in_full]
            self._s3.put_bucket_cors(Bucket=self.bucket, CORSConfiguration={"CORSRules": rules})
