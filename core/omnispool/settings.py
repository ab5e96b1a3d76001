"""The `OMNISPOOL_*` variables. docs/settings.md explains each."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from omnispool.errors import SetupError
from omnispool.text import comma_separated

GB = 1000**3
DAY_SECONDS = 86_400


def _split_commas(value: Any) -> Any:
    return comma_separated(value) if isinstance(value, str) else value


CommaSeparated = BeforeValidator(_split_commas)
FromJson = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
AddressingStyle = Literal["auto", "path", "virtual"]
WebAddress = Annotated[str, Field(pattern=r"^https?://[^/\s]+")]

OTHER_BUCKETS = "*"


def is_directory_bucket(bucket: str) -> bool:
    """Says whether this is an S3 Express bucket, whose listings are unordered."""
    return bucket.endswith(("--x-s3", "--xa-s3"))


class BucketAccess(BaseModel):
    """Connection settings for one bucket, which override boto3's defaults."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    endpoint_url: WebAddress | None = None
    region: str | None = None
    addressing_style: AddressingStyle | None = None
    profile: str | None = None
    access_key_id: str | None = None
    secret_access_key: SecretStr | None = None
    role_arn: str | None = None
    external_id: str | None = None
    requester_pays: bool = False

    @model_validator(mode="after")
    def _keys_come_together(self) -> Self:
        if (self.access_key_id is None) != (self.secret_access_key is None):
            raise ValueError("give both access_key_id and secret_access_key, or neither")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OMNISPOOL_", env_ignore_empty=True)

    database_url: SecretStr
    statement_timeout_seconds: float = Field(120, ge=0, le=DAY_SECONDS)
    redis_url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    s3_bucket: str = "omnispool"
    s3_addressing_style: AddressingStyle = "auto"
    s3_public_url: WebAddress | None = None
    buckets: Annotated[dict[str, BucketAccess], NoDecode, FromJson] = {}
    event_queues: Annotated[list[WebAddress], NoDecode, CommaSeparated] = []
    root_path: str = ""

    models: Annotated[list[str], NoDecode, CommaSeparated] = []
    catalogue: Path | None = None
    allow_untested_versions: bool = False
    alignment_model: str = "whisper-tiny"
    segmentation_model: str = "pyannote-segmentation-3"
    embedding_model: str = "ge2e"
    entities_model: str = "bert-base-ner"
    ocr_model: str = "pp-ocr-v6"

    allowed_sources: Annotated[list[str], NoDecode, CommaSeparated] = []
    allowed_outputs: Annotated[list[str], NoDecode, CommaSeparated] = []
    allowed_networks: Annotated[list[IPvAnyNetwork], NoDecode, CommaSeparated] = []
    cors_origins: Annotated[list[str], NoDecode, CommaSeparated] = []

    max_upload_bytes: ByteSize = ByteSize(10 * GB)
    max_object_bytes: ByteSize = ByteSize(500 * GB)
    max_download_bytes: ByteSize = ByteSize(10 * GB)
    max_download_seconds: PositiveFloat = 3600
    transfer_stall_seconds: PositiveFloat = 60
    min_transfer_rate: ByteSize = ByteSize(1000)
    upload_buffer_bytes: ByteSize = ByteSize(4 * GB)
    max_media_seconds: PositiveFloat = DAY_SECONDS
    max_frame_pixels: PositiveInt = 8192 * 4320
    max_body_bytes: ByteSize = ByteSize(1024 * 1024)
    max_chat_bytes: ByteSize = ByteSize(64 * 1024 * 1024)
    # The maximum is the longest that S3 accepts for a presigned URL.
    direct_upload_seconds: int = Field(DAY_SECONDS, gt=0, le=7 * DAY_SECONDS)
    batch_seconds: PositiveFloat = DAY_SECONDS
    requests_per_minute: NonNegativeInt = 12_000
    max_backlog: NonNegativeInt = 100_000
    max_streams: PositiveInt = 2000

    worker_slots: PositiveInt | None = None
    worker_downloads: PositiveInt | None = None
    worker_job_processes: PositiveInt | None = None
    worker_decoders: PositiveInt = 32
    worker_model_helpers: PositiveInt | None = None
    worker_window_bytes: ByteSize = ByteSize(1 * GB)
    worker_disk_bytes: Annotated[ByteSize, Field(ge=1000)] | None = None
    split: Literal["auto", "always", "never"] = "auto"
    stretch_seconds: float = Field(120, ge=10)
    lease_seconds: PositiveFloat = 30
    republish_seconds: PositiveFloat = 10
    max_attempts: PositiveInt = 5
    retry_seconds: PositiveFloat = 2
    drain_seconds: NonNegativeFloat = 25
    engine_stall_seconds: PositiveFloat = 300
    decoder_stall_seconds: PositiveFloat = 120
    worker_memory_limit: ByteSize | None = None

    watch_seconds: PositiveFloat = 10
    watch_with_events_seconds: PositiveFloat = 900

    webhook_attempts: PositiveInt = 20
    webhook_retry_seconds: PositiveFloat = 5
    webhook_timeout_seconds: PositiveFloat = 15
    webhook_follow_redirects: bool = False

    upload_retention_days: PositiveFloat | None = None
    job_retention_days: PositiveFloat | None = None
    orphan_retention_days: PositiveFloat = 1

    metrics_port: PositiveInt | None = None
    metrics_host: str = "127.0.0.1"
    metrics_token: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("allowed_sources", "allowed_outputs")
    @classmethod
    def _sources_are_s3(cls, sources: list[str]) -> list[str]:
        for source in sources:
            if not source.startswith("s3://") or source == "s3://":
                raise ValueError(f"{source!r} should look like s3://bucket or s3://bucket/prefix/")
        return sources

    @field_validator("s3_bucket")
    @classmethod
    def _bucket_is_listed_in_order(cls, bucket: str) -> str:
        if is_directory_bucket(bucket):
            raise ValueError("a directory bucket cannot be the service's own")
        return bucket

    @field_validator("root_path")
    @classmethod
    def _root_path_is_plain(cls, written: str) -> str:
        path = f"/{written.strip('/')}".rstrip("/")
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", path, re.ASCII):
            raise ValueError("it should look like /speech")
        if path in ("/v1", "/dashboard", "/docs"):
            raise ValueError(f"{path} is one of the API's own paths")
        return path

    @field_validator("cors_origins")
    @classmethod
    def _origins_are_as_browsers_send_them(cls, written: list[str]) -> list[str]:
        origins = [origin.lower().removesuffix("/") for origin in written]
        for origin in origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*\s]+", origin):
                raise ValueError(f"{origin!r} should look like https://app.example.com")
        return origins

    @property
    def disk_bytes_of_a_worker(self) -> int:
        """The space in TMPDIR that all of a worker's jobs may use together."""
        return self.worker_disk_bytes or max(100 * GB, 10 * self.max_download_bytes)

    def access_to(self, bucket: str) -> BucketAccess:
        return self.buckets.get(bucket) or self.buckets.get(OTHER_BUCKETS) or BucketAccess()

    def is_at_default_store(self, bucket: str) -> bool:
        """Says whether the bucket has the same connection settings as the service's own."""
        return self.access_to(bucket) == self.access_to(self.s3_bucket)


def load_settings(need_database: bool = True) -> Settings:
    """Reads the settings, and raises a SetupError that names any which are wrong."""
    try:
        if not need_database and not os.environ.get("OMNISPOOL_DATABASE_URL"):
            return Settings(database_url=SecretStr(""))
        return Settings()
    except ValidationError as error:
        # The message omits the values, since some are secrets.
        problems = [
            ": ".join([f"OMNISPOOL_{name}".upper(), *map(str, inside), problem["msg"]])
            for problem in error.errors()
            for name, *inside in [problem["loc"]]
        ]
        raise SetupError(
            f"{'; '.join(problems)}. See docs/settings.md, or take the settings of a local stack "
            'with: eval "$(omnispool env)"'
        ) from None
