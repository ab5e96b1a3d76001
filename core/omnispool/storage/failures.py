"""Reading boto3's errors: what they are called, and whether they will pass."""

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
ASKS_FOR_A_PAUSE = (429, 503)

_MAX_MESSAGE_LENGTH = 1000


class StoreIsAway(TransientFault):
    """Means that a user's store does not answer, while the service's own works."""

    def __init__(self, uri: S3Uri, error: Exception) -> None:
        super().__init__(
            Code.STORAGE_ERROR, f"S3 could not serve {uri.label} ({explained(error)})."
        )


class StoreIsBusy(StoreIsAway):
    """Means that it asks for a pause, for which no job is charged an attempt."""


def status_of(error: Exception) -> int | None:
    """Returns the HTTP status of the store's reply, if there was one."""
    if isinstance(error, ClientError):
        return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return None


def code_of(error: Exception) -> str:
    """Returns S3's name for the error."""
    if isinstance(error, ClientError):
        code = error.response.get("Error", {}).get("Code", "ClientError")
        return {"404": "NoSuchKey", "403": "AccessDenied"}.get(code, code)  # HEAD has no body
    return type(error).__name__


def explained(error: Exception) -> str:
    """Returns the name with the store's own message, in which AWS names a missing right."""
    if isinstance(error, ClientError) and (message := error.response["Error"].get("Message")):
        return f"{code_of(error)}: {storable(message)[:_MAX_MESSAGE_LENGTH].rstrip('.')}"
    return code_of(error)


def will_pass(error: Exception) -> bool:
    """Not for 500, which some stores answer to a name that they will never take."""
    if isinstance(
        error, (NoConnection, HTTPClientError, IncompleteReadError, *CREDENTIALS_ARE_MISSING)
    ):
        return True
    is_passing = status_of(error) in (*ASKS_FOR_A_PAUSE, 408, 502, 504)
    return is_passing or code_of(error) in ("RequestTimeout", "OperationAborted")


def away(uri: S3Uri, error: Exception) -> StoreIsAway:
    """Returns the fault for an error that will pass."""
    return (StoreIsBusy if status_of(error) in ASKS_FOR_A_PAUSE else StoreIsAway)(uri, error)
