"""One log format for our code and our libraries: JSON lines, or plain text on a terminal."""

import logging
import sys

import structlog
from structlog.typing import EventDict, ExcInfo, Processor, WrappedLogger

from omnispool.runtime.log_privacy import (
    describe_error,
    format_traceback,
    withhold_users_words,
    without_object_keys,
)
from omnispool.text import redact

# Below WARNING, these libraries log URLs and headers, or a line for every message.
_QUIET_LIBRARIES = ("boto3", "botocore", "urllib3", "httpx", "httpcore", "celery", "kombu")


def _redact_values(_logger: WrappedLogger, _name: str, event: EventDict) -> EventDict:
    return {key: _redacted(value) for key, value in event.items()}


def _redacted(value: object) -> object:
    if isinstance(value, BaseException):
        value = describe_error(value)
    return redact(without_object_keys(value)) if isinstance(value, str) else value


def _format_exc_info(exc_info: ExcInfo) -> str:
    return format_traceback(exc_info[1])


def configure_logs(level: str) -> None:
    """Sends all logs to standard error, without secrets and without users' words.

    Log an exception as `error=error`, never as `str(error)`, so that only its safe parts are shown.
    """
    withhold_users_words()
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.ExceptionRenderer(_format_exc_info),
        _redact_values,
    ]
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared)
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for library in _QUIET_LIBRARIES:
        logging.getLogger(library).setLevel(logging.WARNING)
