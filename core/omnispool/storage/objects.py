"""Object storage through plain S3 calls, with its failures sorted into our kinds of error."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from omnispool.errors import Code, Outage, PermanentFault, TransientFault
from omnispool.settings import Settings
from omnispool.storage.uris import UPLOADS, S3Uri

_FAULTS_OF_AN_OBJECT = {
    "NoSuchKey": (Code.INPUT_NOT_FOUND, "does not exist. Check the key; it is not URL-decoded"),
    "NoSuchBucket": (Code.INPUT_NOT_FOUND, "is in a bucket that does not exist"),
    "AccessDenied": (Code.INPUT_FORBIDDEN, "may not be read with the service's S3 credentials"),
    "InvalidObjectState": (Code.INPUT_ARCHIVED, "is archived. Restore it, then retry the job"),
    "InvalidRange": (Code.EMPTY_FILE, "is empty (0 bytes)"),
}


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
        options: dict[str, Any] = {}
        if os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL_S3"):
            # Some other stores reject the checksum trailers that boto3 adds by default.
            options["request_checksum_calculation"] = "when_required"
            options["response_checksum_validation"] = "when_required"
        self._s3 = boto3.Session().client(
            "s3",
            config=Config(
                signature_version="s3v4",
                s3={"addressing_style": settings.s3_addressing_style},
                connect_timeout=3,
                read_timeout=read_timeout,
                retries={"mode": "standard", "total_max_attempts": 2},
                max_pool_connections=64,
                **options,
            ),
        )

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
            raise self._input_fault(uri, _reason(error)) from error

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
            reply = self._s3.get_object(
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

    def _input_fault(self, uri: S3Uri, reason: str) -> Exception:
        # Raises an Outage if the store is at fault: only a working one can blame an object.
        self.check_round_trip()
        if reason in _FAULTS_OF_AN_OBJECT:
            code, explanation = _FAULTS_OF_AN_OBJECT[reason]
            if reason == "NoSuchKey" and uri.key != uri.key.rstrip():
                explanation = "does not exist. Its key ends with white space, which counts in S3"
            return PermanentFault(code, f"{uri} {explanation}.")
        if reason == "PreconditionFailed":
            return TransientFault(Code.INPUT_CHANGED, f"{uri} was overwritten while being read.")
        return TransientFault(Code.STORAGE_ERROR, f"S3 could not serve {uri} ({reason}).")

    def describe(self, uri: S3Uri) -> tuple[str, int]:
        """Returns an object's ETag and size."""
        with self._users_bucket(uri):
            reply = self._s3.head_object(Bucket=uri.bucket, Key=uri.key)
        return reply["ETag"], reply["ContentLength"]

    def is_missing(self, uri: S3Uri) -> bool:
        """Says whether the store reports no such object. It is false if we may not look."""
        try:
            self._s3.head_object(Bucket=uri.bucket, Key=uri.key)
        except (BotoCoreError, ClientError) as error:
            return _reason(error) == "NoSuchKey"
        return False

    def write(self, uri: S3Uri, data: bytes | Path, content_type: str) -> None:
        """Writes one of an ingestion's outputs, from memory or from a file of any size."""

        def send() -> None:
            if isinstance(data, Path):
                with data.open("rb") as file:
                    self._s3.upload_fileobj(file, *uri, {"ContentType": content_type})
            else:
                self._s3.put_object(
                    Bucket=uri.bucket, Key=uri.key, Body=data, ContentType=content_type
                )

        try:
            send()
        except (BotoCoreError, ClientError) as error:
            self.check_round_trip()
            try:  # once more, now that the store is known to work
                send()
            except (BotoCoreError, ClientError):
                message = f"{uri} cannot be written ({_reason(error)})."
                raise PermanentFault(Code.OUTPUT_FAILED, message) from error

    def list_page(self, prefix: S3Uri, after: str) -> tuple[list[ListedObject], bool]:
        """Returns the next objects in order, and whether more follow."""
        with self._users_bucket(prefix):
            return self._list_page(prefix, after)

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
        pages = self._s3.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=prefix.bucket, Prefix=prefix.key, StartAfter=after):
            if entries := page.get("Contents"):  # a page may be empty though more follow
                found = [
                    ListedObject(e["Key"], e.get("ETag", ""), e["Size"], e["LastModified"])
                    for e in entries
                ]
                return found, page["IsTruncated"]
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
        with self._own_bucket():
            self._s3.abort_multipart_upload(Bucket=self.bucket, Key=key, UploadId=upload_id)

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
