"""Starting Parakeet's process, which then imports torch while the worker does other things."""

import os
import socket

import psutil

from omnispool.runtime.process_pool import start_isolated

# The operator's variables that begin like this reach the process, and override those below.
_INHERITED = ("CUDA_", "OMP_", "GOMP_", "MKL_", "ONEDNN_", "PYTORCH_", "MALLOC_")
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    # Threads that spin while they wait would take the cores from the decoders, and then be late.
    "OMP_WAIT_POLICY": "PASSIVE",
    # oneDNN and torch each keep a kernel for up to 1,024 shapes, and few lengths come twice.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
    # Without these, glibc returns each layer's output to the kernel and faults the next one in.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 1024**2),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 1024**2),
}

_started_early: list[tuple[socket.socket, psutil.Popen]] = []


def start_early() -> None:
    """Starts the process that the next engine will take."""
    connection, process = start_process()
    # The process ends when this socket closes, so no fork of the worker may keep it open.
    os.register_at_fork(after_in_child=connection.close)
    _started_early.append((connection, process))


def start_process() -> tuple[socket.socket, psutil.Popen]:
    if _started_early:
        return _started_early.pop()
    inherited = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
    return start_isolated(str(__package__), _ENVIRONMENT | inherited)
