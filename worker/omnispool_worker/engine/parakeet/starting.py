"""Starting Parakeet's process, which then imports torch while the worker does other things."""

import os
import socket

import psutil

from omnispool.runtime.process_pool import start_isolated

# Environment variables with these prefixes are passed to the process, and override `_ENVIRONMENT`.
_INHERITED = ("CUDA_", "OMP_", "GOMP_", "MKL_", "ONEDNN_", "PYTORCH_", "MALLOC_")
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    # Make idle OpenMP threads sleep. If they spun, they would take CPU time from the media
    # decoders, and the kernel would then schedule them late.
    "OMP_WAIT_POLICY": "PASSIVE",
    # By default, oneDNN and torch each cache kernels for 1,024 shapes. That wastes memory, since
    # few windows have the same length.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    "LRU_CACHE_CAPACITY": "64",
    # Make glibc keep freed memory, or each layer's output would cause new page faults.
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
