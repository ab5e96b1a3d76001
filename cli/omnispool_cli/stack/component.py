"""One supervised process."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

_MAX_LOG_BYTES = 50_000_000

LogFilter = Callable[[Iterable[bytes]], Iterable[bytes]]


@dataclass
class Component:
    """Represents one process of a local stack, such as Postgres or a worker."""

    name: str
    command: list[str]
    log: Path
    is_ready: Callable[[], bool] = lambda: True
    environment: dict[str, str] = field(default_factory=dict)
    stop_signal: signal.Signals = signal.SIGTERM
    stop_seconds: float = 15
    umask: int = -1  # -1 keeps the umask of this process
    log_filter: LogFilter | None = None  # takes the lines of output, and gives those to keep
    on_failed_start: Callable[[str], None] = lambda _cause: None
    process: subprocess.Popen[bytes] | None = None
    _log_writer: threading.Thread | None = field(default=None, init=False)

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def killed_by(self) -> signal.Signals | None:
        """Gives the signal that has ended the process, if one has."""
        status = self.process.poll() if self.process else None
        return next((each for each in signal.Signals if status == -each), None)

    def start(self) -> None:
        if self.log.exists() and self.log.stat().st_size > _MAX_LOG_BYTES:
            self.log.replace(self.log.with_suffix(".old"))
        with self.log.open("ab") as log:
            # A new session keeps Ctrl-C from the child, so the supervisor can stop all in order.
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if self.log_filter else log,
                stderr=subprocess.STDOUT,
                env=os.environ | self.environment,
                start_new_session=True,
                umask=self.umask,
            )
        if self.log_filter:
            self._log_writer = threading.Thread(
                target=self._write_log, args=(self.process.stdout, self.log_filter), daemon=True
            )
            self._log_writer.start()

    def _write_log(self, output: IO[bytes], log_filter: LogFilter) -> None:
        with output:
            for line in log_filter(output):
                # Go on reading when the disk is full, or the process would die of a broken pipe.
                with suppress(OSError), self.log.open("ab") as log:
                    log.write(line)

    def ask_to_stop(self) -> None:
        """Sends the stop signal, and does not wait."""
        if self.process:
            self.process.send_signal(self.stop_signal)

    def wait_or_kill(self) -> None:
        """Gives the process `stop_seconds` to end, and then kills it."""
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(self.stop_seconds)
            self.kill()

    def kill(self) -> None:
        """Kills the process and whatever it left behind in its process group."""
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def log_tail(self, lines: int) -> str:
        if self._log_writer and not self.running:
            self._log_writer.join(timeout=2)  # the process's last lines may still be in the pipe
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 16_000))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])
