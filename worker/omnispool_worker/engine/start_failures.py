"""Saying in a sentence why vLLM did not start, and what to do about it."""

import os
import re
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from omnispool.errors import OmnispoolError, SetupError
from omnispool.models.catalogue import ModelEntry
from omnispool.runtime.memory import MEMORY_REMEDY
from omnispool_worker.engine.compilers import COMPILER_REMEDY

# This variable names the file to which the patch `start_errors` appends the engine's errors.
ERRORS_FILE_VARIABLE = "ENGINE_ERRORS_FILE"
LEAST_DRIVER = 580  # for CUDA 13, which vLLM is built with
DRIVER_REMEDY = (
    f"Install NVIDIA's driver {LEAST_DRIVER} or later. On a datacentre card, "
    "VLLM_ENABLE_CUDA_COMPATIBILITY=1 with NVIDIA's cuda-compat package also works."
)
_MAX_CAUSE_CHARACTERS = 300

# Each cause is a pattern in a traceback, its meaning and its remedy. The first match is used.
_CAUSES = [
    (
        r"driver on your system is too old|driver version is insufficient|"
        r"unsupported display driver|PTX was compiled with an unsupported toolchain",
        "the GPU's driver is too old",
        DRIVER_REMEDY,
    ),
    (
        r"Failed to find C compiler|Python\.h: No such file|InvalidCxxCompiler|cuda_utils\.c",
        "it could not compile its kernels",
        COMPILER_REMEDY,
    ),
    (
        r"Could not find nvcc|nvcc: not found|Ninja build failed|No such file or directory: .ninja",
        "a kernel of FlashInfer's could not be built",
        'Install the CUDA toolkit 13, or set `attention_backend = "TRITON_ATTN"` in {table} and '
        "leave VLLM_USE_FLASHINFER_SAMPLER unset.",
    ),
    (
        r"Free memory on device|Available memory on node",
        "less memory is free than it is set to take",
        "Stop what else holds memory, or lower `gpu_memory_utilization` in {table}.",
    ),
    (
        r"out of memory|OutOfMemoryError",
        "the GPU ran out of memory",
        "Lower `max_num_batched_tokens`, `max_model_len` or `max_num_seqs` in {table}, or "
        "spread the model with `tensor_parallel_size`. `omnispool doctor` shows what it needs.",
    ),
    (
        r"KV cache is needed|No available memory for the cache blocks",
        "its cache cannot hold one request",
        "Raise `kv_cache_memory_bytes` or `gpu_memory_utilization`, or lower `max_model_len` or "
        "`max_num_batched_tokens`, in {table}.",
    ),
    (
        r"No valid attention backend|Selected backend .* is not valid|no kernel image is available|"
        r"FlashAttention only supports|Cannot use FA version|No module named .(flash|xformers)",
        "it has no attention kernel for this GPU and model",
        'Set `attention_backend = "TRITON_ATTN"` in {table}, and `dtype = "float16"` on a card '
        "older than Ampere.",
    ),
    (
        r"transformers_modules|This modeling file requires the following packages",
        "the code in the model's repository does not work with the installed libraries",
        "Set `revision` to a commit that does, and delete the copies of older code in "
        "~/.cache/huggingface/modules.",
    ),
    (
        r"contains custom code|trust_remote_code=True",
        "the model needs code from its repository",
        "If you trust it, set `trust_remote_code = true` and pin `revision`.",
    ),
    (
        # This generic error comes first only if the engine's process died without reporting one.
        r"\ARuntimeError: Engine core initialization failed",
        "its process died without an error, probably because memory ran out",
        MEMORY_REMEDY,
    ),
]


def explain(entry: ModelEntry, tracebacks: str, cause: str) -> str:
    """Returns one line that names the cause and ends with the remedy."""
    cause = " ".join(cause.split())
    if len(cause) > _MAX_CAUSE_CHARACTERS:
        cause = cause[:_MAX_CAUSE_CHARACTERS].rpartition(" ")[0] + "…"
    table = f"the `engine` table of {entry.name}"
    for pattern, meaning, remedy in _CAUSES:
        if re.search(pattern, tracebacks):
            advice = remedy.format(table=table)
            return f"vLLM could not start {entry.name}: {meaning} ({cause}). {advice}"
    advice = f"Check {table}, and run: omnispool diagnose {entry.name}"
    return f"vLLM could not start {entry.name} ({cause}). {advice}"


@contextmanager
def explaining_failures(entry: ModelEntry) -> Iterator[None]:
    """Turns a failure to start vLLM into a SetupError.

    vLLM's own error only says that the cause is further up in the log.
    """
    with tempfile.NamedTemporaryFile("r", errors="replace") as errors:
        os.environ[ERRORS_FILE_VARIABLE] = errors.name
        try:
            yield
        except OmnispoolError:
            raise
        except Exception as error:
            described = errors.read() or describe(error)
            if described == describe(error):
                # The error arose in this process. An engine process prints its own traceback.
                traceback.print_exc()
            raise SetupError(explain(entry, described, described.partition("\0")[0])) from None


def describe(error: BaseException) -> str:
    """Returns the error's type and message, a NUL as a separator, and its traceback."""
    return f"{type(error).__name__}: {error}\0{''.join(traceback.format_exception(error))}"
