"""Keeping users' words out of all that a process logs, whichever library logs it.

An exception's text, a warning's text and the values in a library's log line can each quote a name,
a prompt or an answer. So only what is known to be harmless is shown: types, codes, numbers, places
in the source, and text that is written in the source.
"""

import linecache
import logging
import os
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from numbers import Number
from typing import Any

from omnispool.errors import OmnispoolError, Outage, SetupError

WITHHELD = "[withheld]"

# The messages of these errors describe the installation and never a job, so they may be shown.
_ERRORS_OF_THE_INSTALLATION = (Outage, SetupError, ImportError, MemoryError)
# torch reports most GPU and allocation failures as a plain RuntimeError. This pattern recognises
# their messages, which are safe to log.
_FAILURE_OF_A_DEVICE = re.compile(
    r"(?:CUDA|HIP|NCCL|cuDNN) (?:error|out of memory).*|.*DefaultCPUAllocator: can't allocate.*"
)
# Log records from these source files are not censored. They describe only the service's own
# connections, which an operator has to see.
_HARMLESS_SOURCES = re.compile(
    r"/(?:celery/worker/consumer/|kombu/|uvicorn/(?:server|lifespan/on)\.py"
    r"|opentelemetry/exporter/|huggingface_hub/)"
)
# Finds the object key in an S3 ARN, so that it can be withheld. AWS quotes the ARN when it refuses
# access, and the key may hold a user's file name.
_KEY_IN_AN_ARN = re.compile(r"(arn:[\w-]+:s3:::[^/\s]+/).*")


def _never() -> bool:
    return False


_is_starting = _never


def show_all_while(is_starting: Callable[[], bool]) -> None:
    """Leaves logs uncensored while `is_starting()` is true, so a failed start is logged in full.

    `is_starting` must turn false before the process sees its first job.
    """
    global _is_starting
    _is_starting = is_starting


def without_object_keys(text: str) -> str:
    """Withholds the object key in an S3 ARN, and the rest of that line."""
    return _KEY_IN_AN_ARN.sub(rf"\1{WITHHELD}", text)


def describe_error(error: BaseException) -> str:
    """Returns the error's type, and any detail that cannot quote a user's data."""
    name, detail = type(error).__name__, _harmless_detail(error)
    return f"{name}: {detail}" if detail else name


def _harmless_detail(error: BaseException) -> str | None:
    text, earlier = str(error), error.__context__
    if _is_starting():
        return text
    if isinstance(error, Outage) and isinstance(earlier, OmnispoolError) and str(earlier) in text:
        # The outage's message quotes an earlier error that may name a user's file, so describe only
        # that error, in its safe form.
        return describe_error(earlier)
    if isinstance(error, _ERRORS_OF_THE_INSTALLATION):
        return without_object_keys(text)
    if isinstance(error, OmnispoolError):
        return str(error.code)
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"[Errno {error.errno}] {os.strerror(error.errno)}"
    if isinstance(error, RuntimeError) and (failure := _FAILURE_OF_A_DEVICE.match(text)):
        return failure[0]
    return getattr(error, "sqlstate", None)  # Postgres's code


def format_traceback(error: BaseException) -> str:
    """Returns the frames of the error and of its causes, as Python prints them."""
    return "".join(_traceback_lines(error, set())).rstrip()


def _traceback_lines(error: BaseException, seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for earlier in (cause, *grouped):
        if earlier is not None and id(earlier) not in seen:
            yield from _traceback_lines(earlier, seen)
            yield "\nThe above exception led to the following one:\n\n"
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    yield f"{describe_error(error)}\n"


def print_traceback(error: BaseException | None) -> None:
    """Writes `format_traceback` to standard error."""
    if error is not None:
        print(format_traceback(error), file=sys.stderr, flush=True)


@cache  # the record factory must not be wrapped twice
def withhold_users_words() -> None:
    """Filters this process's log records, warnings and uncaught exceptions from now on."""
    make_record, format_warning = logging.getLogRecordFactory(), warnings.formatwarning

    def make_private_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        if not _is_starting():
            _make_private(record)
        return record

    def format_private_warning(
        message: Warning | str, category: type[Warning], *place: Any, **line: Any
    ) -> str:
        return format_warning(message if _is_starting() else WITHHELD, category, *place, **line)

    def on_error_in_thread(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_type is not SystemExit:
            print_traceback(failure.exc_value)

    # Censor records as they are created. A filter on our log handler would miss vLLM, torch and
    # transformers, which have their own handlers.
    logging.setLogRecordFactory(make_private_record)
    warnings.formatwarning = format_private_warning
    sys.excepthook = lambda _type, error, _traceback: print_traceback(error)
    sys.unraisablehook = lambda failure: print_traceback(failure.exc_value)
    threading.excepthook = on_error_in_thread


def keep_process_private() -> None:
    """Calls `withhold_users_words`, and also discards what native libraries print.

    FFmpeg's codecs and others write straight to the descriptors, where nothing can check it.
    """
    withhold_users_words()
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    os.close(nowhere)


def _make_private(record: logging.LogRecord) -> None:
    if record.exc_info and record.exc_info[1]:
        # Formatters print `exc_text`, if it is set, in place of the uncensored `exc_info`.
        record.exc_text = format_traceback(record.exc_info[1])
    # Our own records come from structlog, which passes a dict with an "event" key.
    is_our_own = isinstance(record.msg, dict) and "event" in record.msg
    if is_our_own or _HARMLESS_SOURCES.search(record.pathname):
        return
    if isinstance(record.args, Mapping):
        # `args` is a mapping either for `%(name)s` placeholders, or when the only argument is a
        # dict.
        by_name = {name: _harmless_value(value) for name, value in record.args.items()}
        record.args = by_name if "%(" in str(record.msg) else (WITHHELD,)
    elif record.args:
        record.args = tuple(map(_harmless_value, record.args))
    elif not _is_written_in(record.pathname, record.msg):
        record.msg = f"{WITHHELD} ({record.name}, {record.filename}:{record.lineno})"


def _harmless_value(value: object) -> object:
    if isinstance(value, BaseException):
        return describe_error(value)
    return value if value is None or isinstance(value, Number) else WITHHELD


def _is_written_in(path: str, message: object) -> bool:
    """Says whether the message appears verbatim in the source file, and so holds no user's data."""
    return isinstance(message, str) and any(message in line for line in linecache.getlines(path))
