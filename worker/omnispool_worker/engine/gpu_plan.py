"""Choosing vLLM's dtype, context, token budget and batch from a card's memory and a model's size.

The plan is an estimate. At its start, vLLM measures what an iteration really takes, and gives all
the remaining memory to its cache.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omnispool.models.catalogue import ModelEntry
from omnispool_worker.engine.compilers import has_cuda_toolkit
from omnispool_worker.engine.configuration import GIB, own_arguments
from omnispool_worker.engine.model_size import ModelSize, read_model_size
from omnispool_worker.gpus import Gpu

_LEFT_FOR_HELPERS_BYTES = 2 * GIB
_MOST_OF_A_CARD = 0.92
_OVERHEAD_BYTES = GIB  # for CUDA's context and graphs
_LARGEST_BATCH = 256
_TOKEN_BUDGETS = (32768, 16384, 8192, 4096)
# A text model reads at most this many tokens in one iteration. More would only delay the answers
# that are being generated.
_TEXT_TOKEN_BUDGET = 8192
_SHARE_FOR_ACTIVATIONS = 0.15
_CONTEXT_INCREMENT, _LEAST_CONTEXT = 1024, 2048
# The batch size is planned for requests of this many tokens: 30 s of sound and its transcript.
_WINDOW_TOKENS = 1024
_BFLOAT16_CAPABILITY = 8
_DATACENTRE_BLACKWELL = 10  # the major compute capability of the B200 and B300


@dataclass(frozen=True)
class GpuPlan:
    """Holds vLLM's arguments for one card, and the bytes that are usable and needed on it."""

    arguments: dict[str, Any]
    usable: int
    # vLLM needs this many bytes to start, including the KV cache for one full-length request.
    needed: int

    @property
    def fits(self) -> bool:
        """Says whether the engine is expected to start."""
        return self.needed <= self.usable


def cards_needed(entry: ModelEntry) -> int:
    """Returns how many GPUs one engine of this model is spread over."""
    own = own_arguments(entry, "cuda")
    return int(own.get("tensor_parallel_size", 1) * own.get("pipeline_parallel_size", 1))


def plan_for_gpus(entry: ModelEntry, folder: Path, gpus: list[Gpu]) -> GpuPlan | None:
    """Plans for the cards that vLLM will take, or returns None if a size is not known."""
    with suppress(OSError, ValueError):
        gpu = min(gpus[: cards_needed(entry)], key=lambda gpu: gpu.free)
        return plan_for_gpu(entry, read_model_size(folder), gpu) if gpu.total else None
    return None


def plan_for_gpu(entry: ModelEntry, size: ModelSize, gpu: Gpu) -> GpuPlan:
    """Chooses the arguments that the entry leaves open, given those that it sets."""
    own, cards = own_arguments(entry, "cuda"), cards_needed(entry)
    left_free = min(_LEFT_FOR_HELPERS_BYTES, gpu.free // 8)
    share = round(min(_MOST_OF_A_CARD, (gpu.free - left_free) / gpu.total), 3)
    share = own.get("gpu_memory_utilization", share)
    usable = min(int(share * gpu.total), gpu.free)
    dtype = own.get("dtype", _dtype(entry, gpu))
    number_bytes = 4 if dtype in ("float32", "float") else 2
    is_quantised_on_loading = "quantization" in own and not size.quantised_bytes
    weights = size.weight_bytes(1 if is_quantised_on_loading else number_bytes) // cards
    room = usable - weights - _OVERHEAD_BYTES
    activation_bytes_per_token = size.activations_per_token * number_bytes
    cache_per_token = size.cache_per_token * number_bytes // cards
    affordable = (
        b for b in _TOKEN_BUDGETS if b * activation_bytes_per_token <= _SHARE_FOR_ACTIVATIONS * room
    )
    budget = next(affordable, _LEAST_CONTEXT)

    def batched_tokens(context: int) -> int:
        # vLLM prefills text in chunks, but all of a request's media must fit in one iteration.
        is_text = entry.reads_transcripts
        tokens = min(budget, _TEXT_TOKEN_BUDGET) if is_text else max(budget, context)
        return int(own.get("max_num_batched_tokens", tokens))

    def cache_tokens(context: int) -> int:
        cache = room - batched_tokens(context) * activation_bytes_per_token
        return int(own.get("kv_cache_memory_bytes", cache)) // cache_per_token

    context = own.get("max_model_len")
    if not isinstance(context, int) or context < 1:  # vLLM also takes "8k", and -1
        context = entry.context_tokens or _LEAST_CONTEXT
        while context > _LEAST_CONTEXT and cache_tokens(context) < context:
            context -= _CONTEXT_INCREMENT
    usual_request = size.encoder_positions + min(context, _WINDOW_TOKENS)
    arguments = {
        "dtype": dtype,
        "gpu_memory_utilization": share,
        "max_num_batched_tokens": batched_tokens(context),
        "max_num_seqs": max(1, min(_LARGEST_BATCH, cache_tokens(context) // usual_request)),
    }
    if entry.context_tokens:
        arguments["max_model_len"] = context
    # On these cards vLLM chooses FlashInfer even where it cannot be built (platforms/cuda.py:158).
    prefers_flashinfer = int(gpu.capability or 0) == _DATACENTRE_BLACKWELL
    if prefers_flashinfer and "attention_config" not in own and not has_cuda_toolkit():
        arguments["attention_backend"] = "TRITON_ATTN"
    one_request = (size.encoder_positions + context) * cache_per_token
    cache = max(one_request, own.get("kv_cache_memory_bytes", 0))
    needed = (
        weights + _OVERHEAD_BYTES + batched_tokens(context) * activation_bytes_per_token + cache
    )
    return GpuPlan(
        {name: own.get(name, value) for name, value in arguments.items()}, usable, needed
    )


def _dtype(entry: ModelEntry, gpu: Gpu) -> str:
    # Whisper's weights are float16 whatever its configuration says, and with "auto" vLLM could
    # round them to bfloat16.
    lacks_bfloat16 = gpu.capability is not None and gpu.capability < _BFLOAT16_CAPABILITY
    return "float16" if entry.family == "whisper" or lacks_bfloat16 else "auto"
