"""The client's calls about uploads that go straight to S3."""

import os

from omnispool.client.calls import Calls, path_of
from omnispool.client.sources import Source, opened
from omnispool.schemas.uploads import DirectUpload


class UploadCalls(Calls):
    """Uploads files straight to S3 by presigned URLs, so that they do not pass through the API."""

    def upload(self, source: Source) -> DirectUpload:
        """Sends a file to S3 in parts. The `uri` that comes back is an input for any job."""
        with opened(source) as (name, file):
            upload = self.start_upload(name, file.seek(0, os.SEEK_END))
            for part in upload.parts:
                file.seek(part.offset)
                self._http.put_signed(part.url, file.read(part.size))
        return self.complete_upload(upload.id)

    def start_upload(self, filename: str, size: int) -> DirectUpload:
        """Returns a signed URL for each part of a file of this size."""
        body = {"filename": filename, "size": size}
        return self._call(DirectUpload, "POST", "/v1/uploads", json=body)

    def get_upload(self, upload_id: str) -> DirectUpload:
        """Returns the upload, with the parts that are still to be sent."""
        return self._call(DirectUpload, "GET", path_of("uploads", upload_id))

    def complete_upload(self, upload_id: str) -> DirectUpload:
        """Joins the uploaded parts into one file, which jobs can then read."""
        return self._call(DirectUpload, "POST", path_of("uploads", upload_id, "complete"))

    def delete_upload(self, upload_id: str) -> None:
        """Deletes the upload's parts, or its file if it has been completed."""
        self._http.request("DELETE", path_of("uploads", upload_id))
