"""The arguments and environment that vLLM is started with."""

import os
from dataclasses import dataclass, field
from functools import reduce
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import psutil

from omnispool.errors import SetupError
from omnispool.models.catalogue import Entry, ModelEntry, overlay
from omnispool_worker.engine.patches import extension_name

GIB = 1024**3

_EVERYWHERE: dict[str, Any] = {
    # Our inputs seldom repeat, and the two copies of this cache have drifted apart under load.
    "mm_processor_cache_gb": 0,
    "enable_prefix_caching": False,
    # Or a model's own file could turn on sampling or a repetition penalty behind a job's back.
    "generation_config": "vllm",
}
_BY_DEVICE: dict[str, dict[str, Any]] = {
    "cuda": {"max_num_seqs": 64, "gpu_memory_utilization": 0.85},
    "cpu": {
        "dtype": "float32",
        # Compiling gains a few percent, makes the start much longer, and cannot trace the float16
        # weights of the patch `whisper_cpu`.
        "enforce_eager": True,
        "skip_mm_profiling": True,
        "max_num_seqs": 16,
        "kv_cache_memory_bytes": 2 * GIB,
    },
}
_ENVIRONMENT = {
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
# tcmalloc, Intel's OpenMP and bound threads gain nothing beyond these.
_ENVIRONMENT_ON_CPU = {
    "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",  # by default it leaves a core idle
    # Or glibc hands each layer's output back to the kernel, and the next layer faults it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 1024**2),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 1024**2),
}
_WEIGHT_FILES = ["*.safetensors", "*.json", "*.txt", "*.jinja", "*.model"]


@dataclass(frozen=True)
class VllmChanges:
    """Lists what a family changes in vLLM. A model file can turn off only the speed-ups."""

    patches: tuple[str, ...] = ()
    cpu_patches: tuple[str, ...] = ()
    cpu_speed_ups: tuple[str, ...] = ()
    logits_processors: tuple[str, ...] = ()
    fixed_arguments: dict[str, Any] = field(default_factory=dict)

    def patches_for(self, entry: ModelEntry, device: str) -> list[str]:
        """Returns the names of the patches that this model gets on this device."""
        patches = list(self.patches)
        if device == "cpu":
            patches += self.cpu_patches
            # Setting it to anything, even "", is how a model file asks for plain float32.
            if "worker_extension_cls" not in entry.engine_cpu:
                patches += self.cpu_speed_ups
        return patches

    def applied_to(
        self, arguments: dict[str, Any], entry: ModelEntry, device: str
    ) -> dict[str, Any]:
        """Returns the engine's arguments with these changes. The user's own additions stay."""
        changed = arguments | self.fixed_arguments
        patches = self.patches_for(entry, device)
        if patches:
            users_class = arguments.get("worker_extension_cls", "")
            changed["worker_extension_cls"] = extension_name(patches, users_class)
        if self.logits_processors:
            processors = [*self.logits_processors, *arguments.get("logits_processors", [])]
            changed["logits_processors"] = list(dict.fromkeys(processors))
        return changed


def engine_arguments(entry: ModelEntry, device: str, of_family: dict[str, Any]) -> dict[str, Any]:
    """Returns vLLM's arguments: our defaults, with the family's and then the entry's over them."""
    for_device = entry.engine_cuda if device == "cuda" else entry.engine_cpu
    layers = [_EVERYWHERE, _BY_DEVICE[device], of_family, entry.engine, for_device]
    return reduce(overlay, layers, {"trust_remote_code": entry.trust_remote_code})


def is_cpu_build() -> bool:
    """Says whether the installed vLLM is the build for CPUs."""
    builds = [*distributions(name="vllm-cpu"), *distributions(name="vllm")]
    return any("cpu" in f"{build.name}{build.version}" for build in builds)


def prepare_environment(of_family: dict[str, str]) -> None:
    """Sets vLLM's variables, before it is imported. What the operator has set stays."""
    wanted = _ENVIRONMENT | (_ENVIRONMENT_ON_CPU if is_cpu_build() else {}) | of_family
    if is_cpu_build() and "VLLM_CPU_OMP_THREADS_BIND" not in os.environ:
        cores = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False) or 1)
        # The model then runs in the engine's core process, which spares a whole import of vLLM.
        wanted |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "OMP_NUM_THREADS": str(cores)}
    for name, value in wanted.items():
        os.environ.setdefault(name, value)


def fetch_weights(entry: ModelEntry, *, download: bool = True) -> tuple[Path, str | None]:
    """Returns the folder with the model's files, and the commit that they are from."""
    folder = Path(entry.weights).expanduser()
    if folder.is_dir():
        return folder, entry.revision
    if entry.weights_are_a_path:
        raise SetupError(f"The `weights` folder of {entry.name}, {folder}, does not exist.")
    wanted = [*_WEIGHT_FILES, "*.py"] if entry.trust_remote_code else _WEIGHT_FILES
    left_out = ["*.fp32*", "*/*"]  # second copies of the weights, and samples
    snapshot = fetch_from_hub(entry, wanted, left_out, download=download)
    return snapshot, snapshot.name


def fetch_from_hub(entry: Entry, wanted: list[str], left_out: list[str], *, download: bool) -> Path:
    """Returns the folder in Hugging Face's cache that has the files which match these patterns."""
    try:
        from huggingface_hub import snapshot_download

        snapshot = snapshot_download(
            entry.weights,
            revision=entry.revision,
            allow_patterns=wanted,
            ignore_patterns=left_out,
            local_files_only=not download,
        )
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"The weights of {entry.name} ({entry.weights}) are not a local folder and could not "
            f"be fetched from huggingface.co: {reason} Set HF_TOKEN for a gated model, or give "
            "`weights` a folder in your model file."
        ) from None
    return Path(snapshot)
