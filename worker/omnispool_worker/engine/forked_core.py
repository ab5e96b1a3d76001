"""Importing vLLM once for all of a worker's processes, on a CPU.

vLLM starts its core as a new interpreter, which imports everything again: some 10 s and 0.7 GB. It
cannot fork the core, since the worker has threads by then. So the worker forks a spare process
before it has any, and that becomes the first engine's core. Later cores start in vLLM's own way.
"""

import gc
import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.context import ForkProcess
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from omnispool.models.catalogue import ModelEntry
from omnispool.runtime.garbage import collection_paused
from omnispool.runtime.heap import adopt_malloc_variables, trim_heap_when_idle
from omnispool_worker.engine.configuration import (
    is_cpu_build,
    prepare_environment,
)

_MODULES = (
    "omnispool_worker.engine.vllm_engine",
    "vllm.v1.engine.core",
    "vllm.v1.worker.gpu_worker",  # vLLM's CPU worker derives from its GPU worker
    "vllm.v1.worker.gpu_model_runner",
    "vllm.model_executor.models.whisper",
)
# With any of these engine arguments, vLLM starts several cores, or sets its core up in a way that
# only works for a newly started process.
_NEED_NEW_PROCESSES = {"data_parallel_size", "mm_tensor_ipc", "numa_bind"}


class _SpareProcess(ForkProcess):
    """A process that is forked when it is constructed, and idles until `start` sends it work."""

    def __init__(self) -> None:
        self._theirs, self._ours = multiprocessing.Pipe(duplex=False)
        super().__init__()
        super().start()
        self._theirs.close()
        # The process ends when this pipe closes, so no later fork of the worker may keep it open.
        os.register_at_fork(after_in_child=self._ours.close)

    def given(self, target: Callable[..., None], name: str, kwargs: Any) -> "_SpareProcess":
        self.name, self._work = name, (target, kwargs)
        return self

    def start(self) -> None:
        self._ours.send((self.name, dict(os.environ), sys.path, pickle.dumps(self._work)))

    def run(self) -> None:
        self._ours.close()
        with suppress(EOFError, KeyboardInterrupt):
            self._work_as_told(self._theirs)

    def _work_as_told(self, orders: Connection) -> None:
        # Take the worker's `sys.path`, since unpickling the work may import a model's own code.
        self.name, environment, sys.path[:], work = orders.recv()
        # Set the environment first, since unpickling loads vLLM's plugins. Set only the variables
        # that differ: if the environment's first entry is rewritten, vLLM cannot set the process
        # title.
        os.environ.update(environment.items() - os.environ.items())
        adopt_malloc_variables()
        trim_heap_when_idle()
        target, arguments = pickle.loads(work)
        target(**arguments)


_spares: list[_SpareProcess] = []


def is_the_forked_core() -> bool:
    return isinstance(multiprocessing.current_process(), _SpareProcess)


def import_once_and_fork_a_core(entry: ModelEntry, environment: dict[str, str]) -> None:
    """Imports vLLM and forks the spare process. Call it before the worker starts a thread.

    It forks nothing with a GPU build, or if the engine's settings need a newly started process.
    """
    if not is_cpu_build() or _NEED_NEW_PROCESSES & {*entry.engine, *entry.engine_cpu}:
        return
    prepare_environment(environment)
    # With multiprocessing on (as when the operator binds threads), the model runs in a new process.
    if os.environ.get("VLLM_ENABLE_V1_MULTIPROCESSING") != "0":
        return
    with suppress(ImportError):  # the worker's preflight checks report a missing library
        with collection_paused():
            for module in _MODULES:
                import_module(module)
            # Freeze, or garbage collection in a forked process would copy the shared pages.
            gc.freeze()
        _spares.append(_SpareProcess())


@contextmanager
def spare_as_core() -> Iterator[None]:
    """In this block, vLLM uses the pre-forked process as its engine core, if there is one."""
    if not _spares:
        yield
        return
    context = SimpleNamespace(Process=_spares.pop().given)
    with patch("vllm.v1.engine.utils.get_mp_context", lambda: context):
        yield
