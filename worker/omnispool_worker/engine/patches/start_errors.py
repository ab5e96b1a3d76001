"""Passes the error that stops the engine from starting on to the worker, which explains it.

vLLM only logs that error, and raises "See root cause above" (v1/engine/utils.py:1428). Delete this
patch when vLLM's own error carries the cause.
"""

import logging
import os
from contextlib import suppress
from pathlib import Path

from omnispool_worker.engine.start_failures import ERRORS_FILE_VARIABLE, describe


def _note(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if error and record.levelno >= logging.ERROR:
        # The file is deleted once the engine has started, and mode "r+" does not create it again.
        with suppress(KeyError, OSError), Path(os.environ[ERRORS_FILE_VARIABLE]).open("r+") as file:
            file.seek(0, os.SEEK_END)
            file.write(describe(error))
    return True


def apply() -> None:
    """Watches the loggers of vLLM's core and of its workers."""
    for name in ("vllm.v1.engine.core", "vllm.v1.executor.multiproc_executor"):
        logging.getLogger(name).addFilter(_note)
