"""Creates boto3 clients with the endpoint, region and credentials configured for each bucket."""

import os
import random
import threading
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials
from botocore.exceptions import NoCredentialsError
from botocore.utils import calculate_md5, determine_content_length

from omnispool.settings import BucketAccess, Settings
from omnispool.storage.failures import THROTTLING_STATUSES

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_ATTEMPTS_WHEN_THROTTLED = 4
_SMALL_BODY_BYTES = 32 * 1024


class S3Clients:
    """A cache of S3 clients. Buckets with the same access settings share a client."""

    def __init__(self, settings: Settings, read_timeout: float) -> None:
        self._settings, self._read_timeout = settings, read_timeout
        self._clients: dict[BucketAccess, S3Client] = {}
        self._making = threading.Lock()

    def of(self, bucket: str) -> "S3Client":
        return self._with_access(self._settings.access_to(bucket))

    def for_browsers(self) -> "S3Client":
        """Returns a client for presigning URLs with the public address of the service's bucket."""
        access = self._settings.access_to(self._settings.s3_bucket)
        endpoint_url = self._settings.s3_public_url or access.endpoint_url
        return self._with_access(access.model_copy(update={"endpoint_url": endpoint_url}))

    def _with_access(self, access: BucketAccess) -> "S3Client":
        # Check without the lock first, since another thread's search for credentials can take
        # seconds.
        if access not in self._clients:
            with self._making:
                if access not in self._clients:
                    self._clients[access] = self._make(access)
        return self._clients[access]

    def _make(self, access: BucketAccess) -> "S3Client":
        options: dict[str, Any] = {}
        usual_endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL_S3")
        is_another_store = access.endpoint_url or usual_endpoint
        if is_another_store:
            # Some S3-compatible stores reject the checksum trailers that boto3 adds by default.
            for name in ("request_checksum_calculation", "response_checksum_validation"):
                options[name] = os.environ.get(f"AWS_{name.upper()}", "when_required").lower()
        session = _session(access)
        # Fail here, since a client that is made without credentials never looks for them again.
        if session.get_credentials() is None:
            raise NoCredentialsError
        client = session.client(
            "s3",
            endpoint_url=access.endpoint_url,
            config=Config(
                signature_version="s3v4",
                s3={
                    "addressing_style": access.addressing_style
                    or self._settings.s3_addressing_style
                },
                connect_timeout=3,
                read_timeout=self._read_timeout,
                retries={"mode": "standard", "total_max_attempts": 2},
                max_pool_connections=64,
                **options,
            ),
        )
        if access.requester_pays:
            client.meta.events.register("before-sign.s3", _add_requester_pays_header)
        if options.get("request_checksum_calculation") == "when_required":
            for operation in ("PutObject", "UploadPart"):
                client.meta.events.register(f"before-call.s3.{operation}", _add_md5)
        client.meta.events.register("before-sign.s3.PutObject", _send_a_small_body_at_once)
        client.meta.events.register("needs-retry.s3", _back_off_when_throttled)  # type: ignore[arg-type]
        return client


def _add_md5(params: dict[str, Any], **_: Any) -> None:
    """Adds Content-MD5: Object Lock requires a checksum, and every store accepts this one."""
    params["headers"]["Content-MD5"] = calculate_md5(params["body"])


def _send_a_small_body_at_once(request: AWSRequest, **_: Any) -> None:
    """Drops `Expect: 100-continue` for small bodies, where it only costs a round trip."""
    size = determine_content_length(request.data)
    if size is not None and size <= _SMALL_BODY_BYTES:
        del request.headers["Expect"]


def _back_off_when_throttled(response: Any, attempts: int, **_: Any) -> float | None:
    """Retries a throttled request with backoff, so a brief SlowDown fails no upload or job."""
    is_throttled = response is not None and response[0].status_code in THROTTLING_STATUSES
    if is_throttled and attempts < _ATTEMPTS_WHEN_THROTTLED:
        return 2.0 ** (attempts - 2) * random.uniform(0.5, 0.75)
    return None


def _add_requester_pays_header(request: AWSRequest, **_: Any) -> None:
    if "x-amz-request-payer" not in request.headers:
        request.headers["x-amz-request-payer"] = "requester"


def _session(access: BucketAccess) -> boto3.Session:
    # Ignore AWS_PROFILE for a bucket that has its own keys, since that profile may not exist.
    no_profile: Any = {"profile": (None, None, None, None)} if access.access_key_id else None
    core = botocore.session.Session(session_vars=no_profile)
    secret = access.secret_access_key.get_secret_value() if access.secret_access_key else None
    session = boto3.Session(
        access.access_key_id,
        secret,
        region_name=access.region,
        botocore_session=core,
        profile_name=access.profile,
    )
    return _in_role(core, access, session.region_name) if access.role_arn else session


def _in_role(core: botocore.session.Session, access: BucketAccess, region: str) -> boto3.Session:
    """Returns a session that assumes the bucket's role, and renews it before it expires."""
    own_credentials = core.get_credentials()
    if own_credentials is None:
        raise NoCredentialsError
    arguments = {"RoleSessionName": "omnispool"}
    if access.external_id:
        arguments["ExternalId"] = access.external_id
    fetcher = AssumeRoleCredentialFetcher(
        core.create_client, own_credentials, access.role_arn or "", arguments
    )
    in_role: Any = botocore.session.Session()
    # botocore has no public way to give a session credentials that refresh.
    in_role._credentials = DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
    return boto3.Session(botocore_session=in_role, region_name=region)
