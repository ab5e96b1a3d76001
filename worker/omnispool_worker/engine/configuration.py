"""The arguments and environment that vLLM is started with."""

import os
from dataclasses import dataclass, field
from functools import reduce
from importlib.metadata import distributions
from typing import Any

import psutil

from omnispool.errors import SetupError
from omnispool.models.catalogue import ModelEntry, overlay
from omnispool.runtime.tracing import otlp_endpoint, otlp_protocol
from omnispool_worker.engine.compilers import add_own_programs_to_path, environment_for_compilers
from omnispool_worker.engine.patches.table import PATCHES_VARIABLE

GIB = 1024**3
_MIN_BATCHED_TOKENS = 8192

_EVERYWHERE: dict[str, Any] = {
    "mm_processor_cache_gb": 0,
    "enable_prefix_caching": False,  # jobs' prompts and media seldom repeat
    # Ignore the model's generation_config.json, which could turn on sampling or a repetition
    # penalty that the job did not ask for.
    "generation_config": "vllm",
}
_BY_DEVICE: dict[str, dict[str, Any]] = {
    # These apply when the card's memory is unknown. Otherwise `gpu_plan` overrides them.
    "cuda": {"max_num_seqs": 64, "gpu_memory_utilization": 0.85},
    "cpu": {
        "dtype": "float32",
        # Compiling gains a few percent, makes the start much longer, and cannot trace the float16
        # weights of the patch `whisper_cpu`.
        "enforce_eager": True,
        "skip_mm_profiling": True,
        "max_num_seqs": 16,
    },
}
_ENVIRONMENT = {
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # the order of nvidia-smi, whose figures `gpu_plan` uses
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY": PATCHES_VARIABLE,  # Ray's workers inherit no variables
    "VLLM_NO_USAGE_STATS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "LLGUIDANCE_LOG_LEVEL": "0",  # llguidance would print parts of users' schemas and answers
}
# Tuning for CPU builds. With these set, tcmalloc, Intel's OpenMP and thread binding add no speed.
_ENVIRONMENT_ON_CPU = {
    "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",  # by default vLLM leaves a core idle
    # Make glibc keep freed memory, or each layer's output would cause new page faults.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 1024**2),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 1024**2),
}
_PATCHES_EVERYWHERE = ("start_errors", "held_outputs", "bulk_logprobs", "mapped_media")
# vLLM's cache of processed media must stay off. It works only if a single process prepares all
# requests, and here each job process prepares its own.
_FIXED_EVERYWHERE = {"mm_processor_cache_gb": 0}
_NO_ADAPTERS = "list adapters under `adapters`, beside `weights`"
_OWN_REVISION = "omnispool fetches the files itself. Set `revision` beside `weights`"
# Arguments that a model file may not change: each one's default, and why no other value works.
_CANNOT_HONOUR: dict[str, tuple[Any, str]] = {
    "enable_lora": (False, _NO_ADAPTERS),
    "default_mm_loras": ({}, _NO_ADAPTERS),
    "revision": ("", _OWN_REVISION),
    "code_revision": ("", _OWN_REVISION),
    "tokenizer_revision": ("", _OWN_REVISION),
    "override_generation_config": ({}, "each job says how it is sampled"),
    "skip_tokenizer_init": (False, "prompts and answers need the tokenizer"),
    "language_model_only": (False, "jobs need the model's encoders"),
    "logprobs_mode": ("raw_logprobs", "the checks of a transcript need the model's own figures"),
    "convert": ("auto", "jobs need a model that generates text"),
}
_FAMILY_PATCHES = "the model's family applies that patch by itself"
# Obsolete values of `worker_extension_cls`, each with advice on what to set in its place.
_REMOVED_EXTENSIONS: dict[str | None, str] = {
    "": 'to run Whisper without int8, set `precision = "float32"` beside `weights`',
    "omnispool_worker.engine.whisper_cpu.Extension": 'the default `precision = "int8"` does that',
    "omnispool_worker.engine.omni_positions.Extension": _FAMILY_PATCHES,
    "omnispool_worker.engine.without_cuda.Extension": _FAMILY_PATCHES,
}


@dataclass(frozen=True)
class VllmChanges:
    """Lists what a family changes in vLLM.

    A model file can turn off only `cpu_speed_ups`, with `precision = "float32"`.
    """

    patches: tuple[str, ...] = ()
    cpu_patches: tuple[str, ...] = ()
    cpu_speed_ups: tuple[str, ...] = ()
    # These patches go before the others, and only for a model that has LoRA adapters.
    adapter_patches: tuple[str, ...] = ()
    logits_processors: tuple[str, ...] = ()
    fixed_arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def every_fixed_argument(self) -> dict[str, Any]:
        """Gives the arguments that a model file cannot change."""
        return _FIXED_EVERYWHERE | self.fixed_arguments

    def patches_for(self, entry: ModelEntry, device: str) -> list[str]:
        """Returns the names of the patches that this model gets on this device."""
        patches = [*_PATCHES_EVERYWHERE, *self.patches]
        if entry.adapters:
            patches[:0] = ["whole_adapters", *self.adapter_patches]
        if device == "cpu":
            patches += self.cpu_patches
            # The speed-ups cannot be used with LoRA adapters: they replace the adapted layers.
            if entry.precision != "float32" and not entry.adapters:
                patches += self.cpu_speed_ups
        return patches

    def applied_to(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Returns the engine's arguments with these changes. The user's own additions stay."""
        changed = arguments | self.every_fixed_argument
        if self.logits_processors:
            processors = [*self.logits_processors, *arguments.get("logits_processors", [])]
            changed["logits_processors"] = list(dict.fromkeys(processors))
        return changed


def engine_arguments(entry: ModelEntry, device: str, of_family: dict[str, Any]) -> dict[str, Any]:
    """Returns vLLM's arguments: our defaults, with the family's and then the entry's over them."""
    own = own_arguments(entry, device)
    for name, (default, reason) in _CANNOT_HONOUR.items():
        if own.get(name, default) != default:
            raise SetupError(f"Take `{name}` out of the `engine` table of {entry.name}: {reason}.")
    if advice := _REMOVED_EXTENSIONS.get(own.get("worker_extension_cls")):
        raise SetupError(f"Take `worker_extension_cls` out of the entry {entry.name}: {advice}.")
    of_entry: dict[str, Any] = {"trust_remote_code": entry.trust_remote_code}
    if entry.context_tokens:
        of_entry["max_model_len"] = entry.context_tokens
    if endpoint := otlp_endpoint():
        of_entry["otlp_traces_endpoint"] = endpoint
    # vLLM must take all of a request's media in one iteration, so the token budget of an iteration
    # must be at least the context length.
    of_entry["max_num_batched_tokens"] = max(entry.context_tokens or 0, _MIN_BATCHED_TOKENS)
    return reduce(overlay, [_EVERYWHERE, _BY_DEVICE[device], of_family, own], of_entry)


def own_arguments(entry: ModelEntry, device: str) -> dict[str, Any]:
    """Returns the arguments that the entry itself sets for this device."""
    return overlay(entry.engine, entry.engine_cuda if device == "cuda" else entry.engine_cpu)


def is_cpu_build() -> bool:
    """Says whether the installed vLLM is the build for CPUs."""
    builds = [*distributions(name="vllm-cpu"), *distributions(name="vllm")]
    return any("cpu" in f"{build.name}{build.version}" for build in builds)


def prepare_environment(of_family: dict[str, str]) -> None:
    """Sets vLLM's environment variables. Call it before importing vLLM.

    A variable that the operator has set is kept, unless `of_family` sets it too.
    """
    os.environ.update(of_family)
    wanted = _ENVIRONMENT | (_ENVIRONMENT_ON_CPU if is_cpu_build() else {})
    add_own_programs_to_path()
    wanted |= environment_for_compilers(is_cpu_build())
    if is_cpu_build() and "VLLM_CPU_OMP_THREADS_BIND" not in os.environ:
        cores = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False) or 1)
        # With multiprocessing off, vLLM runs the model in its core process and starts no other.
        wanted |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "OMP_NUM_THREADS": str(cores)}
    # vLLM ignores the general OTLP protocol variable, and would default to gRPC.
    if otlp_endpoint():
        wanted["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = otlp_protocol()
    for name, value in wanted.items():
        os.environ.setdefault(name, value)
