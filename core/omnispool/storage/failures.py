"""Interprets boto3's errors: their codes, and whether they are temporary."""

from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    CredentialRetrievalError,
    HTTPClientError,
    IncompleteReadError,
    NoCredentialsError,
)
from botocore.exceptions import ConnectionError as NoConnection

from omnispool.errors import Code, TransientFault
from omnispool.storage.uris import S3Uri
from omnispool.text import storable

S3_ERRORS = (BotoCoreError, ClientError)
CREDENTIALS_ARE_MISSING = (NoCredentialsError, CredentialRetrievalError)
THROTTLING_STATUSES = (429, 503)

_MAX_MESSAGE_LENGTH = 1000


class StoreUnavailable(TransientFault):
    """A user's store is unavailable, while the service's own store works."""

    def __init__(self, uri: S3Uri, error: Exception) -> None:
        super().__init__(
            Code.STORAGE_ERROR, f"S3 could not serve {uri.label} ({error_text(error)})."
        )


class StoreThrottled(StoreUnavailable):
    """A user's store is throttling requests. This does not count as an attempt of the job."""


def status_of(error: Exception) -> int | None:
    if isinstance(error, ClientError):
        return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return None


def code_of(error: Exception) -> str:
    """Returns S3's error code, or the exception's class name if there was no reply."""
    if isinstance(error, ClientError):
        code = error.response.get("Error", {}).get("Code", "ClientError")
        # A reply to HEAD has no body, so boto3 gives its status as the code.
        return {"404": "NoSuchKey", "403": "AccessDenied"}.get(code, code)
    return type(error).__name__


def error_text(error: Exception) -> str:
    """Returns the error code and the store's message, which on AWS names any missing permission."""
    if isinstance(error, ClientError) and (message := error.response["Error"].get("Message")):
        return f"{code_of(error)}: {storable(message)[:_MAX_MESSAGE_LENGTH].rstrip('.')}"
    return code_of(error)


def is_temporary(error: Exception) -> bool:
    """Returns whether the error is temporary.

    A 500 does not count, because some stores give it every time for a key that they cannot hold.
    """
    if isinstance(
        error, (NoConnection, HTTPClientError, IncompleteReadError, *CREDENTIALS_ARE_MISSING)
    ):
        return True
    is_passing = status_of(error) in (*THROTTLING_STATUSES, 408, 502, 504)
    return is_passing or code_of(error) in ("RequestTimeout", "OperationAborted")


def temporary_fault(uri: S3Uri, error: Exception) -> StoreUnavailable:
    """Returns the fault to raise for a temporary error of a user's store."""
    return (StoreThrottled if status_of(error) in THROTTLING_STATUSES else StoreUnavailable)(
        uri, error
    )
