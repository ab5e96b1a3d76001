"""An isolated process that does as each request says, and then answers with its id."""

import os
import signal
import threading
from pathlib import Path

from omnispool.runtime.isolated_process import serve, serve_by_forking
from omnispool.runtime.wire_format import WireFormat

MESSAGES = WireFormat([str, int])


def _spin():
    while True:
        pass


def _spin_in_a_thread():
    threading.Thread(target=_spin).start()
    signal.pause()


HANGS = {
    "block": signal.pause,
    "stop": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "spin": _spin,
    "spin in a thread": _spin_in_a_thread,
}


def _handle(request, connection):
    """A request names a way to hang, or a path. Work goes on until that path exists."""
    if request in HANGS:
        HANGS[request]()
    while not Path(request).exists():
        pass
    connection.send(os.getpid())


if __name__ == "__main__":
    (serve_by_forking if "FORKS" in os.environ else serve)(_handle, MESSAGES, 0)
