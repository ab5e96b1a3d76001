"""Checking and describing the machine itself. This works before the engine is installed."""

import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distributions, version
from typing import Literal

from omnispool import __version__
from omnispool.models.tested_versions import TESTED
from omnispool.runtime.memory import available_memory
from omnispool_worker.engine.compilers import (
    COMPILER_REMEDY,
    has_cuda_toolkit,
    why_triton_cannot_build,
)
from omnispool_worker.engine.configuration import is_cpu_build
from omnispool_worker.engine.start_failures import DRIVER_REMEDY, LEAST_DRIVER
from omnispool_worker.gpus import Gpu, list_gpus

_GB = 1e9
_SHOWN_PACKAGES = re.compile(
    r"vllm|torch|triton|flashinfer|transformers|onnxruntime|nvidia-(cudnn|nccl)"
)
_SHOWN_VARIABLES = re.compile(r"(VLLM|CUDA|NVIDIA|NCCL|TRITON|TORCH|PYTORCH|OMP|LD)_.*|CC|CXX|PATH")
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|URL|ENDPOINT")
_PACKAGES_OF_CUDA_13 = ("nvidia-cudnn-cu13", "nvidia-nccl-cu13")
# CUDA 13 needs this compute capability: Turing, such as the T4 (torch/cuda/__init__.py:335).
_LEAST_CAPABILITY = 7.5

Level = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Level
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail} {self.remedy}".strip()


def _installed(*names: str) -> tuple[str, str] | None:
    for name in names:
        try:
            return name, version(name)
        except PackageNotFoundError:
            continue
    return None


def check_machine(allow_untested_versions: bool) -> list[Finding]:
    return [*check_versions(allow_untested_versions), *check_device()]


def check_versions(allow_untested: bool) -> Iterator[Finding]:
    """Compares the engine's libraries with the tested versions."""
    install = "Run: omnispool install-engine"
    for name, tested in TESTED.items():
        found = _installed(name, f"{name}-cpu")
        if found is None:
            yield Finding(name, "failed", "It is not installed.", install)
        elif found[1].partition("+")[0] == tested:
            yield Finding(name, "ok", " ".join(found))
        else:
            yield Finding(
                name,
                "warning" if allow_untested else "failed",
                f"{found[1]} is installed, and {tested} is the tested version.",
                f"{install} (or set OMNISPOOL_ALLOW_UNTESTED_VERSIONS=true).",
            )


def check_device() -> Iterator[Finding]:
    """Checks that the installed build suits the machine, and has what it needs on a GPU."""
    gpus = list_gpus()
    listing = "; ".join(f"{gpu.name}, {gpu.free / _GB:.1f} GB free" for gpu in gpus)
    if is_cpu_build() and gpus:
        remedy = "Run: omnispool install-engine --device cuda"
        yield Finding("GPU", "warning", f"The CPU build leaves this idle: {listing}.", remedy)
    elif is_cpu_build():
        free = available_memory() / _GB
        detail = f"None. Models run on the CPU, with {free:.1f} GB of memory free."
        yield Finding("GPU", "ok", detail)
    elif gpus:
        yield from list(_check_cuda_support(gpus)) or [Finding("GPU", "ok", listing)]
        yield _check_compiler()
    elif _installed("vllm"):
        # Only warn: vLLM may see a GPU that nvidia-smi does not, and fails by itself if not.
        remedy = "Check the driver, or run: omnispool install-engine --device cpu"
        yield Finding("GPU", "warning", "nvidia-smi shows none for this GPU build.", remedy)


def _check_cuda_support(gpus: list[Gpu]) -> Iterator[Finding]:
    # An old driver or GPU fails the check only if CUDA 13's packages are installed. Otherwise it is
    # a warning, since the user's own vLLM build may support it.
    has_cuda_13 = _installed(*_PACKAGES_OF_CUDA_13) is not None
    level: Level = "failed" if has_cuda_13 else "warning"
    is_compatible = os.environ.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "0").lower() in ("1", "true")
    if (driver := gpus[0].driver) and driver < LEAST_DRIVER and not is_compatible:
        detail = f"Its driver, {driver}, is too old for CUDA 13."
        yield Finding("GPU", level, detail, DRIVER_REMEDY)
    for gpu in gpus:
        if gpu.capability and gpu.capability < _LEAST_CAPABILITY:
            yield Finding(
                f"GPU {gpu.index}",
                level if gpu is gpus[0] else "warning",  # an engine takes the first visible card
                f"{gpu.name} has compute capability {gpu.capability}, and CUDA 13 needs "
                f"{_LEAST_CAPABILITY}.",
                "Name a newer card in CUDA_VISIBLE_DEVICES, or run: omnispool install-engine "
                "--device cpu",
            )


def _check_compiler() -> Finding:
    # Parakeet and the helper models need a compiler as vLLM does, since torch also uses Triton.
    if problem := why_triton_cannot_build():
        detail = f"{problem} Triton needs a C compiler and Python's headers to use a GPU."
        return Finding("Compiler", "failed", detail, COMPILER_REMEDY)
    return Finding("Compiler", "ok", "It builds Python extensions, which Triton needs.")


def describe_machine() -> Iterator[str]:
    """Yields a line for each fact that bears on an engine's start. None holds a secret."""
    yield f"omnispool {__version__}, Python {platform.python_version()}, {platform.platform()}"
    yield f"{len(os.sched_getaffinity(0))} cores, {available_memory() / _GB:.1f} GB of memory free"
    for gpu in list_gpus():
        yield (
            f"GPU {gpu.index}: {gpu.name}, capability {gpu.capability}, driver {gpu.driver}, "
            f"{gpu.free / _GB:.1f} of {gpu.total / _GB:.1f} GB free"
        )
    yield f"A recent CUDA toolkit: {'yes' if has_cuda_toolkit() else 'no'}"
    packages = {f"{found.name} {found.version}" for found in distributions()}
    yield ", ".join(sorted(filter(_SHOWN_PACKAGES.match, packages)))
    for name, value in sorted(os.environ.items()):
        if _SHOWN_VARIABLES.fullmatch(name):
            yield f"{name}={'…' if _SECRET_VARIABLE.search(name) else value}"
