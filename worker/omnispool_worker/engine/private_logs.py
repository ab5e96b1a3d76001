"""Keeping users' words out of what the engine's own processes log.

When its core dies, vLLM dumps the requests that were in it, with their schemas and stop strings.
"""

import os
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vllm.config.logging import LoggingConfig

from omnispool.runtime.log_privacy import print_traceback, show_all_while, withhold_users_words
from omnispool_worker.engine.forked_core import is_the_forked_core


class _PrivateLogging(LoggingConfig):  # type: ignore[misc]
    """A logging configuration that, when unpickled, keeps users' words out of that process's logs.

    vLLM sends its configuration to every process that it starts, so this reaches each of them
    before any plugin does. It carries the path of the flag file that `EngineLogs` keeps.
    """

    flag_path: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        # Skip the job processes, which unpickle this too but have already set up their logs. A
        # forked engine core inherits the worker's set-up, but must still watch this engine's flag
        # file.
        if not _is_private_already() or is_the_forked_core():
            withhold_users_words()
            show_all_while(lambda: _is_empty(self.flag_path))
            # multiprocessing prints a fatal error with `print_exc`, bypassing `sys.excepthook`.
            traceback.print_exc = lambda *_, **__: print_traceback(sys.exception())


def _is_empty(path: str) -> bool:
    try:
        return Path(path).stat().st_size == 0
    except OSError:
        return False


def _is_private_already() -> bool:
    return withhold_users_words.cache_info().currsize > 0


class EngineLogs:
    """Lets an engine log everything until it gets its first job, so that a failed start is clear.

    An in-memory file acts as a flag: once it is not empty, the engine's logs omit users' words.
    """

    def __init__(self) -> None:
        self._flag = os.memfd_create("engine-has-jobs")
        self._is_private = False

    def configuration(self, operators_own: LoggingConfig) -> LoggingConfig:
        """Returns vLLM's `logging_config`."""
        private = _PrivateLogging(**asdict(operators_own))
        private.flag_path = f"/proc/{os.getpid()}/fd/{self._flag}"
        return private

    def make_private(self) -> None:
        """Makes the engine's logs private. Call it before sending any job's request."""
        if not self._is_private:
            os.write(self._flag, b".")
            self._is_private = True

    def close(self) -> None:
        """Frees the file, once the engine's processes have ended."""
        self._is_private = True
        os.close(self._flag)
