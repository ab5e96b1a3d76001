"""Multipart uploads to the service's own bucket."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import IO, Any, NamedTuple

from omnispool.storage.own_bucket import OwnBucket


class Part(NamedTuple):
    """One part of a multipart upload. Parts are numbered from 1."""

    number: int
    size: int


class OpenUpload(NamedTuple):
    """A multipart upload that was started and not finished."""

    key: str
    id: str
    started_at: datetime | None  # some stores do not report it


class MultipartUploads(OwnBucket):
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
        with self._own_bucket(), suppress(self._s3.exceptions.NoSuchUpload):
            self._s3.abort_multipart_upload(Bucket=self.bucket, Key=key, UploadId=upload_id)

    def signed_part_url(self, key: str, upload_id: str, part: Part, seconds: int) -> str:
        """Returns a presigned URL to PUT this part, valid only for a body of exactly its size."""
        request = {"Bucket": self.bucket, "Key": key, "UploadId": upload_id}
        signed = request | {"PartNumber": part.number, "ContentLength": part.size}
        with self._own_bucket():
            return self._clients.for_browsers().generate_presigned_url(
                "upload_part", signed, seconds
            )

    def received_parts(self, key: str, upload_id: str) -> dict[Part, str]:
        """Returns the ETag of each part that S3 holds. An upload that has ended has no parts."""
        parts = self._parts(key, upload_id)
        return {Part(part["PartNumber"], part["Size"]): part["ETag"] for part in parts}

    def last_active_at(self, upload: OpenUpload) -> datetime | None:
        """Returns when the upload last got a part, or else when it started, if that is known."""
        times = [part["LastModified"] for part in self._parts(upload.key, upload.id)]
        return max(times, default=upload.started_at)

    def _parts(self, key: str, upload_id: str) -> list[Any]:
        with self._own_bucket(), suppress(self._s3.exceptions.NoSuchUpload):
            pages = self._s3.get_paginator("list_parts")
            return [
                part
                for page in pages.paginate(Bucket=self.bucket, Key=key, UploadId=upload_id)
                for part in page.get("Parts", [])
            ]
        return []

    def open_multiparts(self, prefix: str) -> Iterator[OpenUpload]:
        """Yields the uploads under this prefix that were started and not finished."""
        with self._own_bucket():
            pages = self._s3.get_paginator("list_multipart_uploads")
            for page in pages.paginate(Bucket=self.bucket, Prefix=prefix):
                for upload in page.get("Uploads", []):
                    yield OpenUpload(upload["Key"], upload["UploadId"], upload.get("Initiated"))
