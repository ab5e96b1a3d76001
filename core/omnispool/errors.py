"""The service's errors. An error's class says how it is handled, and its code what happened."""

from enum import StrEnum, auto
from typing import Any


class Code(StrEnum):
    """Names what went wrong. The codes are stable, and docs/errors.md explains each."""

    # Refused requests
    INVALID_REQUEST = auto()
    INVALID_JSON = auto()
    INVALID_TEXT = auto()
    INVALID_URI = auto()
    INVALID_SCHEMA = auto()
    UNKNOWN_FIELD = auto()
    UNKNOWN_MODEL = auto()
    UNKNOWN_LANGUAGE = auto()
    UNSUPPORTED_TASK = auto()
    UNSUPPORTED_OPTION = auto()
    UNSUPPORTED_MEDIA_TYPE = auto()
    RESERVED_TEXT = auto()
    REQUEST_TOO_LARGE = auto()
    REQUEST_TIMEOUT = auto()
    UNAUTHORIZED = auto()
    ADMIN_ONLY = auto()
    CROSS_SITE_REQUEST = auto()
    SOURCE_NOT_ALLOWED = auto()
    PRIORITY_NOT_ALLOWED = auto()
    OUT_OF_SCOPE = auto()
    ADDRESS_NOT_ALLOWED = auto()
    NOT_FOUND = auto()
    METHOD_NOT_ALLOWED = auto()
    IDEMPOTENCY_CONFLICT = auto()
    WRONG_STATUS = auto()
    STALE_VERSION = auto()
    UPLOAD_INCOMPLETE = auto()
    RATE_LIMITED = auto()
    BACKLOG_FULL = auto()
    UNAVAILABLE = auto()
    # Failed jobs
    INPUT_NOT_FOUND = auto()
    INPUT_FORBIDDEN = auto()
    INPUT_ARCHIVED = auto()
    INPUT_CHANGED = auto()
    FETCH_FAILED = auto()
    EMPTY_FILE = auto()
    FILE_TOO_LARGE = auto()
    NOT_MEDIA = auto()
    UNREADABLE_MEDIA = auto()
    NO_AUDIO = auto()
    NO_SUCH_TRACK = auto()
    MEDIA_TOO_LONG = auto()
    RANGE_OUTSIDE_MEDIA = auto()
    FRAME_TOO_LARGE = auto()
    DECODER_CRASHED = auto()
    UNSUPPORTED_INPUT = auto()
    CONTEXT_EXCEEDED = auto()
    INVALID_OUTPUT = auto()
    ENGINE_ERROR = auto()
    HELPER_MODEL_UNAVAILABLE = auto()
    CANNOT_REDACT = auto()
    EMPTY_TRANSCRIPT = auto()
    SCRIPT_MISMATCH = auto()
    UNUSABLE_VOICE = auto()
    POISON_INPUT = auto()
    TIMEOUT = auto()
    WORKER_LOST = auto()
    STORAGE_ERROR = auto()
    INTERNAL_ERROR = auto()
    # Failed ingestions
    INVALID_MANIFEST = auto()
    OUTPUT_FAILED = auto()
    OUTPUT_EXISTS = auto()
    JOB_ERASED = auto()
    BATCH_CANCELLED = auto()
    BATCH_EXPIRED = auto()
    # Commands
    SETUP_FAILED = auto()


# Default HTTP statuses, so that the store can raise a Refusal without knowing about HTTP. All other
# codes default to 422.
_USUAL_STATUS: dict[str, int] = {
    Code.NOT_FOUND: 404,
    Code.IDEMPOTENCY_CONFLICT: 409,
    Code.WRONG_STATUS: 409,
    Code.STALE_VERSION: 409,
    Code.BACKLOG_FULL: 429,
}


class OmnispoolError(Exception):
    """The base class of every error that omnispool raises on purpose."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickle without calling `__init__`, whose arguments differ between subclasses.
        return _unpickled, (type(self), self.args), vars(self)


def _unpickled(kind: type[OmnispoolError], arguments: tuple[Any, ...]) -> OmnispoolError:
    return kind.__new__(kind, *arguments)


class Refusal(OmnispoolError):
    """The API rejects a request. `param` names the field at fault."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        param: str | None = None,
        status: int | None = None,
        retry_after: int | None = None,
    ) -> None:
        super().__init__(code, message)
        self.param = param
        self.status = status or _USUAL_STATUS.get(code, 422)
        self.retry_after = retry_after


class PermanentFault(OmnispoolError):
    """A job cannot succeed however often it is tried, so it fails at once."""


class TransientFault(OmnispoolError):
    """A job failed in a way that a retry may cure. The failure counts as an attempt."""


class Outage(OmnispoolError):
    """Something that every job needs is down. The failure does not count as an attempt."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.UNAVAILABLE, message)


class JobDidNotSucceed(OmnispoolError):
    """The job whose stream a client was following failed or was cancelled."""


class StreamReset(OmnispoolError):
    """A worker redid part of a job, so the segments already streamed must be discarded."""


class SetupError(OmnispoolError):
    """The operator must fix the installation or its settings."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.SETUP_FAILED, message)
