"""Object storage through plain S3 calls, with its failures sorted into our kinds of error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError, ParamValidationError
from botocore.exceptions import ConnectionError as NoConnection

from omnispool.errors import Code, Outage, PermanentFault, TransientFault
from omnispool.settings import Settings
from omnispool.storage.aws_clients import S3Clients
from omnispool.storage.uris import UPLOADS, S3Uri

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
_CORS_RULE = "omnispool-uploads"


@dataclass(frozen=True)
class ObjectRange:
    """Holds some bytes of an object, with the size and ETag of the whole."""

    data: bytes
    object_size: int
    etag: str


@dataclass(frozen=True)
class ListedObject:
    """Describes one object of a listing."""

    key: str
    etag: str
    size: int
    written_at: datetime


class Part(NamedTuple):
    """Names one part of a multipart upload, counted from 1, with its length."""

    number: int
    size: int


class StoreIsAway(TransientFault):
    """Means that a user's store does not answer, or asks for a pause, while the service's works."""

    def __init__(self, uri: S3Uri, error: Exception) -> None:
        super().__init__(Code.STORAGE_ERROR, f"S3 could not serve {uri} ({_reason(error)}).")


def _is_away(error: Exception) -> bool:
    """Not for 500, which some stores answer to a name that they will never take."""
    if isinstance(error, ClientError):
        return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (502, 503, 504)
    return isinstance(error, NoConnection | HTTPClientError)


def _listed(entry: Any) -> ListedObject:
    return ListedObject(entry["Key"], entry.get("ETag", ""), entry["Size"], entry["LastModified"])


def _reason(error: Exception) -> str:
    if isinstance(error, ClientError):
        code = error.response.get("Error", {}).get("Code", "ClientError")
        return {"404": "NoSuchKey", "403": "AccessDenied"}.get(code, code)  # HEAD has no body
    return type(error).__name__


class ObjectStore:
    """Reads and writes S3.

    A failure of the store is an Outage, and one of a user's object is a fault.
    """

    def __init__(self, settings: Settings, read_timeout: float = 30) -> None:
        self.bucket = settings.s3_bucket
        self._settings, self._clients = settings, S3Clients(settings, read_timeout)
        self._s3 = self._clients.of(self.bucket)

    def uri(self, key: str) -> str:
        """Returns the address of a key in the service's bucket."""
        return str(S3Uri(self.bucket, key))

    @contextmanager
    def _own_bucket(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise Outage(
                f"The S3 bucket {self.bucket!r} cannot be used ({_reason(error)})."
            ) from error

    @contextmanager
    def _users_bucket(self, uri: S3Uri) -> Iterator[None]:
        try:
            yield
        except ParamValidationError:
            raise PermanentFault(Code.INVALID_URI, f"{uri} is not a valid S3 address.") from None
        except (BotoCoreError, ClientError) as error:
            raise self._input_fault(uri, error) from error

    def ping(self) -> None:
        """Raises an Outage unless the service's bucket answers."""
        with self._own_bucket():
            self._s3.head_bucket(Bucket=self.bucket)

    def check_round_trip(self) -> None:
        """Raises an Outage unless an object can be written and read back."""
        self.put("probe", b"probe", "text/plain")
        with self._own_bucket():
            self._s3.get_object(Bucket=self.bucket, Key="probe")["Body"].read()

    def create_bucket(self, name: str) -> None:
        """Makes the bucket if it is missing."""
        with self._own_bucket():
            if name not in {bucket["Name"] for bucket in self._s3.list_buckets()["Buckets"]}:
                self._s3.create_bucket(Bucket=name)

    def put(self, key: str, data: bytes | IO[bytes], content_type: str) -> None:
        """Writes an object in the service's bucket."""
        with self._own_bucket():
            self._s3.put_object(Bucket=self.bucket, Key=key, Body=data, ContentType=content_type)

    def copy(self, source: S3Uri, key: str) -> None:
        """Copies an object of any size into the service's bucket."""
        with self._users_bucket(source):
            self._s3.copy({"Bucket": source.bucket, "Key": source.key}, self.bucket, key)

    def put_large(self, key: str, file: IO[bytes]) -> None:
        """Writes a file of any size in the service's bucket, in parts if it needs them."""
        file.seek(0)
        with self._own_bucket():
            self._s3.upload_fileobj(file, self.bucket, key)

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

    def _input_fault(self, uri: S3Uri, error: Exception) -> Exception:
        # Raises an Outage if the store is at fault: only a working one can blame an object.
        self.check_round_trip()
        reason = _reason(error)
        if _is_away(error):
            return StoreIsAway(uri, error)
        if reason in _FAULTS_OF_AN_OBJECT:
            code, explanation = _FAULTS_OF_AN_OBJECT[reason]
            if reason == "NoSuchKey" and uri.key != uri.key.rstrip():
                explanation = "does not exist. Its key ends with white space, which counts in S3"
            if reason == "NoSuchBucket" and self._settings.is_at_default_store(uri.bucket):
                explanation += (
                    " in the service's own store. For one elsewhere, use `omnispool up --source`, "
                    "or add it to OMNISPOOL_BUCKETS"
                )
            return PermanentFault(code, f"{uri} {explanation}.")
        if reason == "PreconditionFailed":
            return TransientFault(Code.INPUT_CHANGED, f"{uri} was overwritten while being read.")
        return TransientFault(Code.STORAGE_ERROR, f"S3 could not serve {uri} ({reason}).")

    def describe(self, uri: S3Uri) -> tuple[str, int]:
        """Returns an object's ETag and size."""
        with self._users_bucket(uri):
            reply = self._clients.of(uri.bucket).head_object(Bucket=uri.bucket, Key=uri.key)
        return reply["ETag"], reply["ContentLength"]

    def is_missing(self, uri: S3Uri) -> bool:
        """Says whether the store reports no such object. It is false if we may not look."""
        try:
            self._clients.of(uri.bucket).head_object(Bucket=uri.bucket, Key=uri.key)
        except (BotoCoreError, ClientError) as error:
            return _reason(error) == "NoSuchKey"
        return False

    def write(self, uri: S3Uri, data: bytes | Path, content_type: str) -> None:
        """Writes one of an ingestion's outputs, from memory or from a file of any size."""

        def send() -> None:
            s3 = self._clients.of(uri.bucket)
            if isinstance(data, Path):
                with data.open("rb") as file:
                    s3.upload_fileobj(file, *uri, {"ContentType": content_type})
            else:
                s3.put_object(Bucket=uri.bucket, Key=uri.key, Body=data, ContentType=content_type)

        try:
            send()
        except (BotoCoreError, ClientError) as error:
            self.check_round_trip()
            try:  # once more, now that the store is known to work
                send()
            except (BotoCoreError, ClientError) as second_error:
                if _is_away(second_error):
                    raise StoreIsAway(uri, second_error) from error
                message = f"{uri} cannot be written ({_reason(error)})."
                raise PermanentFault(Code.OUTPUT_FAILED, message) from error

    def list_page(self, prefix: S3Uri, after: str) -> tuple[list[ListedObject], bool]:
        """Returns the next objects in order, and whether more follow."""
        with self._users_bucket(prefix):
            return self._list_page(prefix, after)

    def find(self, uri: S3Uri) -> ListedObject | None:
        """Returns the object exactly as a listing would. HEAD would round its time."""
        with self._users_bucket(uri):
            s3 = self._clients.of(uri.bucket)
            page = s3.list_objects_v2(Bucket=uri.bucket, Prefix=uri.key, MaxKeys=_NEIGHBOURS)
        return next((_listed(e) for e in page.get("Contents", []) if e["Key"] == uri.key), None)

    def list_own(self, prefix: str) -> Iterator[ListedObject]:
        """Yields every object under a prefix of the service's bucket."""
        after, more = "", True
        while more:
            with self._own_bucket():
                found, more = self._list_page(S3Uri(self.bucket, prefix), after)
            yield from found
            after = found[-1].key if found else after

    def _list_page(self, prefix: S3Uri, after: str) -> tuple[list[ListedObject], bool]:
        # By key and not by token, so that a cursor stays good for any length of time.
        pages = self._clients.of(prefix.bucket).get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=prefix.bucket, Prefix=prefix.key, StartAfter=after):
            if entries := page.get("Contents"):  # a page may be empty though more follow
                return list(map(_listed, entries)), page["IsTruncated"]
        return [], False

    def delete(self, keys: Iterable[str]) -> None:
        """Removes these keys from the service's bucket."""
        with self._own_bucket():
            # One by one: stores disagree about the checksum that a batch delete needs.
            for key in keys:
                self._s3.delete_object(Bucket=self.bucket, Key=key)

    def delete_prefix(self, prefix: str) -> None:
        """Removes everything under a prefix of the service's bucket."""
        self.delete(entry.key for entry in self.list_own(prefix))

    def start_multipart(self, key: str) -> str:
        """Starts a multipart upload, and returns its id."""
        with self._own_bucket():
            return self._s3.create_multipart_upload(Bucket=self.bucket, Key=key)["UploadId"]

    def put_part(self, key: str, upload_id: str, number: int, data: IO[bytes]) -> str:
        """Sends one part, and returns its ETag."""
        with self._own_bucket():
            return self._s3.upload_part(
                Bucket=self.bucket, Key=key, UploadId=upload_id, PartNumber=number, Body=data
            )["ETag"]

    def finish_multipart(self, key: str, upload_id: str, etags: list[str]) -> None:
        """Joins the parts into the object."""
        with self._own_bucket():
            self._s3.complete_multipart_upload(
                Bucket=self.bucket,
                Key=key,
                UploadId=upload_id,
                MultipartUpload={
                    "Parts": [{"PartNumber": n, "ETag": tag} for n, tag in enumerate(etags, 1)]
                },
            )

    def abort_multipart(self, key: str, upload_id: str) -> None:
        """Drops the parts that have been sent."""
        with self._own_bucket(), suppress(self._s3.exceptions.NoSuchUpload):
            self._s3.abort_multipart_upload(Bucket=self.bucket, Key=key, UploadId=upload_id)

    def signed_part_url(self, key: str, upload_id: str, part: Part, seconds: int) -> str:
        """Returns a URL at which anyone may PUT this part, with exactly its length."""
        request = {"Bucket": self.bucket, "Key": key, "UploadId": upload_id}
        signed = request | {"PartNumber": part.number, "ContentLength": part.size}
        with self._own_bucket():
            return self._clients.for_browsers().generate_presigned_url(
                "upload_part", signed, seconds
            )

    def received_parts(self, key: str, upload_id: str) -> dict[Part, str]:
        """Returns the ETag of each part that S3 holds, which is none once the upload has ended."""
        pages = self._s3.get_paginator("list_parts")
        with self._own_bucket(), suppress(self._s3.exceptions.NoSuchUpload):
            return {
                Part(part["PartNumber"], part["Size"]): part["ETag"]
                for page in pages.paginate(Bucket=self.bucket, Key=key, UploadId=upload_id)
                for part in page.get("Parts", [])
            }
        return {}

    def allow_uploads_from(self, origins: list[str]) -> None:
        """Lets pages of these origins send parts to the service's bucket. Its other rules stay."""
        rules: list[Any] = []
        with self._own_bucket():
            try:
                rules = self._s3.get_bucket_cors(Bucket=self.bucket)["CORSRules"]
            except ClientError as error:
                if _reason(error) != "NoSuchCORSConfiguration":
                    raise
            ours = {"AllowedOrigins": origins, "AllowedMethods": ["PUT"], "AllowedHeaders": ["*"]}
            ours_in_full = ours | {"ID": _CORS_RULE, "ExposeHeaders": ["ETag"]}
            rules = [*(rule for rule in rules if rule.get("ID") != _CORS_RULE), ours_in_full]
            self._s3.put_bucket_cors(Bucket=self.bucket, CORSConfiguration={"CORSRules": rules})

    def open_multiparts(self, limit: int) -> list[tuple[str, str]]:
        """Returns the key and id of uploads that were started and not finished."""
        pages = self._s3.get_paginator("list_multipart_uploads")
        with self._own_bucket():
            uploads = (
                (upload["Key"], upload["UploadId"])
                for page in pages.paginate(Bucket=self.bucket, Prefix=UPLOADS)
                for upload in page.get("Uploads", [])
            )
            return list(islice(uploads, limit))
