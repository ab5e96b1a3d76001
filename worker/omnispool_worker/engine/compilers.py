"""Finding out which of the compilers that vLLM calls at run time work on this machine."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

_PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
COMPILER_REMEDY = (
    f"On Debian or Ubuntu, run: apt install build-essential {_PYTHON}-dev. On Fedora or RHEL: dnf "
    f"install gcc-c++ {_PYTHON}-devel. Without root, install omnispool in a conda environment with "
    "conda-forge's python, gcc and gxx."
)
# The oldest CUDA toolkit that counts as usable. It is the version that torch is built with, and
# older toolkits do not support the newest GPUs.
_LEAST_TOOLKIT = 13
_TIMEOUT_SECONDS = 60


def why_triton_cannot_build() -> str | None:
    """Builds a Python extension with the compiler that Triton takes (runtime/build.py:26)."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang") or "gcc"
    return _why_no_extension(compiler, "c")


def why_torch_cannot_compile_for_cpu() -> str | None:
    """Builds a Python extension with the compiler that torch takes (_inductor/config.py:1692)."""
    return _why_no_extension(os.environ.get("CXX") or "g++", "cpp")


def _why_no_extension(compiler: str, suffix: str) -> str | None:
    if not shutil.which(compiler):
        return f"The compiler {compiler} is not installed."
    headers = sysconfig.get_path("include", "posix_prefix")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, f"probe.{suffix}")
        source.write_text("#include <Python.h>\n")
        command = [compiler, str(source), "-shared", "-fPIC", f"-I{headers}", "-o", f"{source}.so"]
        succeeded, output = _run(command)
    if succeeded:
        return None
    first_error = re.search(r"error: (.*)", output)
    cause = first_error[1] if first_error else output.strip()[:200]
    return f"{compiler} cannot build a Python extension ({cause})."


def has_cuda_toolkit() -> bool:
    """Says whether a recent nvcc is where FlashInfer looks (vllm/utils/flashinfer.py:61)."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    nvcc = f"{home}/bin/nvcc" if home else shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    release = re.search(r"release (\d+)\.", _run([nvcc, "--version"])[1])
    return release is not None and int(release[1]) >= _LEAST_TOOLKIT


def _run(command: list[str]) -> tuple[bool, str]:
    try:
        outcome = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return outcome.returncode == 0, outcome.stdout + outcome.stderr


def environment_for_compilers(is_cpu_build: bool) -> dict[str, str]:
    """Returns the variables that keep vLLM from calling a compiler that it would not find."""
    if is_cpu_build:
        # Even in eager mode, vLLM uses torch.compile to rank log-probabilities
        # (v1/sample/ops/logprobs.py:10). Every worker's start-up test asks for log-probabilities.
        return {"TORCH_COMPILE_DISABLE": "1"} if why_torch_cannot_compile_for_cpu() else {}
    # On Ampere and newer GPUs, vLLM's warm-up compiles FlashInfer's sampler without checking for a
    # CUDA toolkit (v1/sample/ops/topk_topp_sampler.py:77). That sampler only speeds up `top_p` and
    # `top_k`, and takes minutes to compile, so it stays off even with a toolkit.
    variables = {"VLLM_USE_FLASHINFER_SAMPLER": "0"}
    if not has_cuda_toolkit():
        # By default, vLLM also runs nvcc for FlashInfer's all-reduce, on several GPUs, and for
        # DeepGEMM, with FP8 weights.
        variables |= {"VLLM_ALLREDUCE_USE_FLASHINFER": "0", "VLLM_USE_DEEP_GEMM": "0"}
    return variables


def add_own_programs_to_path() -> None:
    """Lets vLLM find `ninja`, which is beside Python, in an environment that was not activated."""
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if (own := sysconfig.get_path("scripts")) not in folders:
        os.environ["PATH"] = os.pathsep.join([*folders, own])
