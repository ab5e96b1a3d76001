"""Reads and writes users' S3 objects, and translates failures into the service's errors."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from botocore.exceptions import ClientError, ParamValidationError
from cachetools import TTLCache

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.settings import Settings
from omnispool.storage.failures import (
    S3_ERRORS,
    code_of,
    error_text,
    is_temporary,
    status_of,
    temporary_fault,
)
from omnispool.storage.multipart import MultipartUploads
from omnispool.storage.own_bucket import ListedObject
from omnispool.storage.uris import S3Uri

_FAULTS_OF_AN_OBJECT = {
    "NoSuchKey": (Code.INPUT_NOT_FOUND, "does not exist. Check the key; it is not URL-decoded"),
    "NoSuchBucket": (Code.INPUT_NOT_FOUND, "is in a bucket that does not exist"),
    "AccessDenied": (Code.INPUT_FORBIDDEN, "may not be read with the service's S3 credentials"),
    "InvalidAccessKeyId": (Code.INPUT_FORBIDDEN, "is in a store that does not know our access key"),
    "SignatureDoesNotMatch": (Code.INPUT_FORBIDDEN, "is in a store that refuses our secret key"),
    "InvalidObjectState": (Code.INPUT_ARCHIVED, "is archived. Restore it, then retry the job"),
    "InvalidRange": (Code.EMPTY_FILE, "is empty (0 bytes)"),
}
# `find` looks for an object among this many keys that start with its key. On AWS one would be
# enough, since the exact key comes first, but other stores sort differently.
_KEYS_TO_LIST = 10
# An HTTP 500 can mean an outage, or an object key that the store cannot hold. It is retried as an
# outage for this long. After that it is an error of that one object, if the bucket still answers.
_SECONDS_TO_RETRY_500 = 15
_CONDITION_FAILED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_MARK = "omnispool-digest"
_MAX_UNMARKED_BYTES, _MAX_KEPT_BYTES = 1024**3, 32 * 1024**2
_MAX_SINGLE_PUT_BYTES = 4 * 1024**3


@dataclass(frozen=True)
class ObjectRange:
    """A byte range of an object, with the size and ETag of the whole object."""

    data: bytes
    object_size: int
    etag: str


@dataclass(frozen=True)
class ObjectHead:
    etag: str
    size: int
    version_id: str | None  # None in an unversioned bucket


@dataclass(frozen=True)
class ExistingOutput:
    """An object that already exists where an ingestion is about to write an output."""

    etag: str
    # A digest that omnispool stores in an output's metadata, to recognise its own unchanged files.
    mark: str | None
    sha256: str | None  # None if the object is too large to be worth reading
    content: bytes | None  # None unless the object is small


class OutputChanged(Exception):
    """A conditional write failed, because the object changed after it was inspected."""


class ObjectStore(MultipartUploads):
    """Reads and writes S3, in the service's bucket and in users' buckets.

    A failure of the service's own store raises Outage. A failure that concerns only a user's object
    or store raises a TransientFault or PermanentFault for that job.
    """

    def __init__(self, settings: Settings, read_timeout: float = 30) -> None:
        super().__init__(settings, read_timeout)
        self._failing_since: TTLCache[S3Uri, float] = TTLCache(10_000, ttl=600)
        self._noting_failure = threading.Lock()
        self._without_conditions: set[str] = set()  # buckets that lack conditional writes

    @contextmanager
    def _users_bucket(self, uri: S3Uri) -> Iterator[None]:
        try:
            yield
        except ParamValidationError:
            raise PermanentFault(Code.INVALID_URI, f"{uri} is not a valid S3 address.") from None
        except S3_ERRORS as error:
            raise self._input_fault(uri, error) from error
        self._note_success(uri)

    def _note_success(self, uri: S3Uri) -> None:
        with self._noting_failure:
            self._failing_since.pop(uri, None)

    def copy(self, source: S3Uri, key: str) -> None:
        """Copies an object of any size into the service's bucket."""
        with self._users_bucket(source):
            try:
                self._s3.copy({"Bucket": source.bucket, "Key": source.key}, self.bucket, key)
            except S3_ERRORS:
                # Raise Outage if our own bucket is failing, so that the source is not blamed.
                self.check_round_trip()
                raise

    def read(self, uri: S3Uri, offset: int, length: int, etag: str | None = None) -> ObjectRange:
        """Returns a byte range of a job's input. With `etag`, fails if the object has changed."""
        condition: dict[str, Any] = {"IfMatch": etag} if etag else {}
        with self._users_bucket(uri):
            reply = self._clients.of(uri.bucket).get_object(
                Bucket=uri.bucket,
                Key=uri.key,
                Range=f"bytes={offset}-{offset + length - 1}",
                **condition,
            )
            data = reply["Body"].read()
        size = (
            int(reply["ContentRange"].rpartition("/")[2]) if "ContentRange" in reply else len(data)
        )
        return ObjectRange(data, size, reply["ETag"])

    def _is_store_down(self, uri: S3Uri, error: Exception) -> bool:
        if status_of(error) != 500:
            return is_temporary(error)
        with self._noting_failure:
            since = self._failing_since.setdefault(uri, time.monotonic())
        if time.monotonic() - since < _SECONDS_TO_RETRY_500:
            return True
        try:
            self._clients.of(uri.bucket).head_bucket(Bucket=uri.bucket)
        except S3_ERRORS as of_the_bucket:
            return status_of(of_the_bucket) == 500 or is_temporary(of_the_bucket)
        return False

    def _input_fault(self, uri: S3Uri, error: Exception) -> Exception:
        # Raise Outage if the service's own store is failing too, rather than blame the object.
        self.check_reading()
        reason = code_of(error)
        if self._is_store_down(uri, error):
            return temporary_fault(uri, error)
        if reason in _FAULTS_OF_AN_OBJECT:
            code, explanation = _FAULTS_OF_AN_OBJECT[reason]
            if reason == "NoSuchKey" and uri.key != uri.key.rstrip():
                explanation = "does not exist. Its key ends with white space, which counts in S3"
            if reason == "NoSuchBucket" and self._settings.is_at_default_store(uri.bucket):
                explanation += (
                    " in the service's own store. For one elsewhere, use `omnispool up --source`, "
                    "or add it to OMNISPOOL_BUCKETS"
                )
            if code == Code.INPUT_FORBIDDEN:
                explanation += f" ({error_text(error)})"
            return PermanentFault(code, f"{uri.label} {explanation}.")
        if reason == "PreconditionFailed":
            return TransientFault(
                Code.INPUT_CHANGED, f"{uri.label} was overwritten while being read."
            )
        return TransientFault(
            Code.STORAGE_ERROR, f"S3 could not serve {uri.label} ({error_text(error)})."
        )

    def head(self, uri: S3Uri) -> ObjectHead:
        with self._users_bucket(uri):
            reply = self._clients.of(uri.bucket).head_object(Bucket=uri.bucket, Key=uri.key)
        return ObjectHead(reply["ETag"], reply["ContentLength"], reply.get("VersionId"))

    def is_missing(self, uri: S3Uri) -> bool:
        """Returns True only if the store says that the object does not exist."""
        try:
            self._clients.of(uri.bucket).head_object(Bucket=uri.bucket, Key=uri.key)
        except S3_ERRORS as error:
            return code_of(error) == "NoSuchKey"
        return False

    def inspect(self, uri: S3Uri) -> ExistingOutput | None:
        """Returns the object at an output's address, or None if it is missing or forbidden."""
        try:
            reply = self._clients.of(uri.bucket).get_object(Bucket=uri.bucket, Key=uri.key)
            with closing(reply["Body"]) as body:
                etag, size = reply.get("ETag", ""), reply["ContentLength"]
                metadata = {name.lower(): text for name, text in reply["Metadata"].items()}
                if _MARK not in metadata and size > _MAX_UNMARKED_BYTES:
                    return ExistingOutput(etag, None, None, None)
                content = body.read() if size <= _MAX_KEPT_BYTES else None
                digest = hashlib.sha256()
                for chunk in body.iter_chunks(1024**2) if content is None else [content]:
                    digest.update(chunk)
        except S3_ERRORS as error:
            # Without permission to list the bucket, S3 answers 403 for a missing object too.
            if status_of(error) == 404 or code_of(error) == "AccessDenied":
                return None
            self.check_reading()
            if self._is_store_down(uri, error):
                raise temporary_fault(uri, error) from error
            message = f"{uri} cannot be written, since it cannot be read ({error_text(error)})."
            raise PermanentFault(Code.OUTPUT_FAILED, message) from error
        return ExistingOutput(etag, metadata.get(_MARK), digest.hexdigest(), content)

    def write(
        self,
        uri: S3Uri,
        data: bytes | Path,
        content_type: str,
        mark: str = "",
        only_over: ExistingOutput | Literal["nothing", "anything"] = "anything",
    ) -> None:
        """Writes one of an ingestion's outputs, from memory or from a file of any size.

        `mark` is stored in the object's metadata. `only_over` says what may be overwritten: if the
        store supports conditional writes and finds something else there, OutputChanged is raised.
        """
        options: dict[str, Any] = {"ContentType": content_type, "Metadata": {_MARK: mark}}
        condition = {"IfNoneMatch": "*"} if only_over == "nothing" else {}
        if isinstance(only_over, ExistingOutput):
            condition = {"IfMatch": only_over.etag}

        def send() -> None:
            if isinstance(data, bytes):
                self._put_output(uri, data, options, condition)
            elif data.stat().st_size <= _MAX_SINGLE_PUT_BYTES:
                with data.open("rb") as file:
                    self._put_output(uri, file, options, condition)
            else:  # boto3's multipart uploads cannot be conditional
                with data.open("rb") as file:
                    self._clients.of(uri.bucket).upload_fileobj(file, *uri, options)
            self._note_success(uri)

        try:
            send()
        except S3_ERRORS as error:
            if is_temporary(error):
                self.check_reading()
                raise temporary_fault(uri, error) from error
            self.check_round_trip()
            try:  # the service's own store works, so try once more before blaming the output
                send()
            except S3_ERRORS as second_error:
                if self._is_store_down(uri, second_error):
                    raise temporary_fault(uri, second_error) from error
                message = f"{uri} cannot be written ({error_text(second_error)})."
                raise PermanentFault(Code.OUTPUT_FAILED, message) from error

    def _put_output(
        self,
        uri: S3Uri,
        body: bytes | IO[bytes],
        options: dict[str, Any],
        condition: dict[str, Any],
    ) -> None:
        condition = {} if uri.bucket in self._without_conditions else condition
        try:
            self._clients.of(uri.bucket).put_object(
                Bucket=uri.bucket, Key=uri.key, Body=body, **options, **condition
            )
        except ClientError as error:
            if condition and code_of(error) in _CONDITION_FAILED:
                raise OutputChanged from None
            if condition and code_of(error) == "NotImplemented":
                self._without_conditions.add(uri.bucket)  # `write` then retries without a condition
            raise

    def list_page(self, prefix: S3Uri, after: str) -> tuple[list[ListedObject], bool]:
        """Returns a page of the objects whose keys follow `after`, and whether there are more."""
        with self._users_bucket(prefix):
            return self._list_page(prefix, after)

    def find(self, uri: S3Uri) -> ListedObject | None:
        """Returns the object's entry in a listing, whose time is more precise than HEAD's."""
        with self._users_bucket(uri):
            s3 = self._clients.of(uri.bucket)
            page = s3.list_objects_v2(Bucket=uri.bucket, Prefix=uri.key, MaxKeys=_KEYS_TO_LIST)
        return next(
            (ListedObject.of(e) for e in page.get("Contents", []) if e["Key"] == uri.key), None
        )
