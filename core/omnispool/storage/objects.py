"""Object storage, with the failures of users' objects sorted into our kinds of error."""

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
from omnispool.storage.failures import S3_ERRORS, away, code_of, explained, status_of, will_pass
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
# Of the keys that begin with an object's, its own comes first, in a store that sorts as AWS does.
_NEIGHBOURS = 10
# For this long a 500 is taken to be the store's fault, and not that of the object's name.
_DOUBT_SECONDS = 15
_CONDITION_FAILED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_MARK = "omnispool-digest"
_MAX_UNMARKED_BYTES, _MAX_KEPT_BYTES = 1024**3, 32 * 1024**2
_MAX_SINGLE_PUT_BYTES = 4 * 1024**3


@dataclass(frozen=True)
class ObjectRange:
    """Holds some bytes of an object, with the size and ETag of the whole."""

    data: bytes
    object_size: int
    etag: str


@dataclass(frozen=True)
class ObjectHead:
    """Describes the current version of an object."""

    etag: str
    size: int
    version_id: str | None  # None in a bucket without versions


@dataclass(frozen=True)
class ExistingOutput:
    """Describes the object that is where an output is to go."""

    etag: str
    mark: str | None  # what `write` was given, if it was written by that
    sha256: str | None  # None if it is too large to be worth reading
    content: bytes | None  # only if it is small


class OutputChanged(Exception):
    """A conditional write found another object than the one that was looked at."""


class ObjectStore(MultipartUploads):
    """Reads and writes S3.

    A failure of the service's store is an Outage, and one of a user's object is a fault.
    """

    def __init__(self, settings: Settings, read_timeout: float = 30) -> None:
        super().__init__(settings, read_timeout)
        self._failing_since: TTLCache[S3Uri, float] = TTLCache(10_000, ttl=600)
        self._noting_failure = threading.Lock()
        self._refuse_conditions: set[str] = set()  # buckets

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
                self.check_round_trip()  # it may be the writing that has failed
                raise

    def read(self, uri: S3Uri, offset: int, length: int, etag: str | None = None) -> ObjectRange:
        """Returns a range of a job's input. With `etag`, the object must still be that version."""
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

    def _is_away(self, uri: S3Uri, error: Exception) -> bool:
        if status_of(error) != 500:
            return will_pass(error)
        with self._noting_failure:
            since = self._failing_since.setdefault(uri, time.monotonic())
        if time.monotonic() - since < _DOUBT_SECONDS:
            return True
        try:
            self._clients.of(uri.bucket).head_bucket(Bucket=uri.bucket)
        except S3_ERRORS as of_the_bucket:
            return status_of(of_the_bucket) == 500 or will_pass(of_the_bucket)
        return False

    def _input_fault(self, uri: S3Uri, error: Exception) -> Exception:
        # Raises an Outage if the store is at fault: only a working one can blame an object.
        self.check_reading()
        reason = code_of(error)
        if self._is_away(uri, error):
            return away(uri, error)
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
                explanation += f" ({explained(error)})"
            return PermanentFault(code, f"{uri.label} {explanation}.")
        if reason == "PreconditionFailed":
            return TransientFault(
                Code.INPUT_CHANGED, f"{uri.label} was overwritten while being read."
            )
        return TransientFault(
            Code.STORAGE_ERROR, f"S3 could not serve {uri.label} ({explained(error)})."
        )

    def describe(self, uri: S3Uri) -> tuple[str, int]:
        """Returns an object's ETag and size."""
        head = self.head(uri)
        return head.etag, head.size

    def head(self, uri: S3Uri) -> ObjectHead:
        """Returns what a HEAD request says of an object."""
        with self._users_bucket(uri):
            reply = self._clients.of(uri.bucket).head_object(Bucket=uri.bucket, Key=uri.key)
        return ObjectHead(reply["ETag"], reply["ContentLength"], reply.get("VersionId"))

    def is_missing(self, uri: S3Uri) -> bool:
        """Says whether the store reports no such object. It is false if we may not look."""
        try:
            self._clients.of(uri.bucket).head_object(Bucket=uri.bucket, Key=uri.key)
        except S3_ERRORS as error:
            return code_of(error) == "NoSuchKey"
        return False

    def inspect(self, uri: S3Uri) -> ExistingOutput | None:
        """Reads what is where an output is to go. None means nothing, or that we may not look."""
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
            # Without the right to list, S3 answers 403 for a missing object too.
            if status_of(error) == 404 or code_of(error) == "AccessDenied":
                return None
            self.check_reading()
            if self._is_away(uri, error):
                raise away(uri, error) from error
            message = f"{uri} cannot be written, since it cannot be read ({explained(error)})."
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

        Raises OutputChanged if the store has conditional writes, and `only_over` is not there.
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
            else:  # boto3's uploads in parts take no condition
                with data.open("rb") as file:
                    self._clients.of(uri.bucket).upload_fileobj(file, *uri, options)
            self._note_success(uri)

        try:
            send()
        except S3_ERRORS as error:
            if will_pass(error):
                self.check_reading()
                raise away(uri, error) from error
            self.check_round_trip()
            try:  # once more, now that the store is known to work
                send()
            except S3_ERRORS as second_error:
                if self._is_away(uri, second_error):
                    raise away(uri, second_error) from error
                message = f"{uri} cannot be written ({explained(second_error)})."
                raise PermanentFault(Code.OUTPUT_FAILED, message) from error

    def _put_output(
        self,
        uri: S3Uri,
        body: bytes | IO[bytes],
        options: dict[str, Any],
        condition: dict[str, Any],
    ) -> None:
        condition = {} if uri.bucket in self._refuse_conditions else condition
        try:
            self._clients.of(uri.bucket).put_object(
                Bucket=uri.bucket, Key=uri.key, Body=body, **options, **condition
            )
        except ClientError as error:
            if condition and code_of(error) in _CONDITION_FAILED:
                raise OutputChanged from None
            if condition and code_of(error) == "NotImplemented":
                self._refuse_conditions.add(uri.bucket)  # and `write` tries once more
            raise

    def list_page(self, prefix: S3Uri, after: str) -> tuple[list[ListedObject], bool]:
        """Returns the next objects in order, and whether more follow."""
        with self._users_bucket(prefix):
            return self._list_page(prefix, after)

    def find(self, uri: S3Uri) -> ListedObject | None:
        """Returns the object exactly as a listing would. HEAD would round its time."""
        with self._users_bucket(uri):
            s3 = self._clients.of(uri.bucket)
            page = s3.list_objects_v2(Bucket=uri.bucket, Prefix=uri.key, MaxKeys=_NEIGHBOURS)
        return next(
            (ListedObject.of(e) for e in page.get("Contents", []) if e["Key"] == uri.key), None
        )
