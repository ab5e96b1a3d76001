"""Uploads that go straight to S3."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class UploadRequest(BaseModel):
    """Asks for the presigned URLs to which the parts of one file are sent."""

    model_config = ConfigDict(extra="forbid")

    filename: str = Field("upload", max_length=1024, description="It ends the file's `uri`.")
    size: int = Field(ge=0, description="Exactly, in bytes.")


class UploadPart(BaseModel):
    """Says where to PUT `size` bytes of the file, from `offset` on."""

    number: int
    offset: int
    size: int
    url: str


class DirectUpload(BaseModel):
    """Describes an upload, with the parts that S3 does not have yet."""

    id: str
    status: Literal["pending", "completed"]
    uri: str = Field(description="An input for the owner's jobs, once the upload is completed.")
    size: int
    part_size: int
    parts: list[UploadPart]
    expires_at: datetime = Field(description="Unless it is completed by then, it is dropped.")
