"""Workers on real vLLM that start in seconds, by forking from one process that has imported it.

Importing vLLM is most of a small model's start. tests/system/test_local_stack.py covers the usual
way.
"""

import multiprocessing
import os
import runpy
import socket
import sys
from functools import partial
from multiprocessing import connection, forkserver
from types import SimpleNamespace

# vLLM compiles parts of its sampler at first use, which takes longer than these tests run.
WITHOUT_COMPILING = {"TORCH_COMPILE_DISABLE": "1"}

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.preloaded_vllm"])


class _Fork(_forks.Process):
    """Has its parent's environment, as a spawned process does, and some of `subprocess.Popen`."""

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.environment = os.environ | WITHOUT_COMPILING

    def run(self):
        os.environ.clear()
        os.environ.update(self.environment)
        super().run()

    @property
    def returncode(self):
        return self.exitcode

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)


def forked(component):
    """Makes a worker's component, whose command is `python -m ...`, start by forking."""
    component.start = partial(_start, component)
    return component


def _start(component):
    component.log.touch()
    component.process = _Fork(target=_run_worker, args=(component.command[2:], component.log))
    component.process.environment |= component.environment
    component.process.start()


def _run_worker(command, log):
    from vllm.v1.engine import utils

    os.setsid()
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    _fork_a_fork_server()
    utils.get_mp_context = lambda: SimpleNamespace(Process=_Fork)
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__", alter_sys=True)


def _fork_a_fork_server():
    """Gives this worker a fork server for its engine's cores, which are then its descendants.

    Python would start one in a new interpreter, without vLLM. And the worker cannot fork a core
    itself: it has used OpenMP by then, which hangs in a fork.
    """
    server = forkserver._forkserver
    alive_reader, server._forkserver_alive_fd = os.pipe()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(connection.arbitrary_address("AF_UNIX"))
        listener.listen()
        server._forkserver_address = listener.getsockname()
        if os.fork() == 0:
            try:
                os.close(server._forkserver_alive_fd)
                forkserver.main(listener.detach(), alive_reader, preload=[])
            finally:
                os._exit(0)
    server.ensure_running = lambda: None
