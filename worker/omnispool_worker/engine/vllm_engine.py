"""The engine that runs a model with one vLLM AsyncLLM."""

import gc
import multiprocessing
from contextlib import suppress
from dataclasses import replace
from typing import Any

import psutil
import structlog
from vllm import AsyncEngineArgs
from vllm.platforms import current_platform
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.metrics.loggers import StatLoggerBase
from vllm.v1.serial_utils import MsgpackDecoder

from omnispool.errors import Code, PermanentFault, SetupError, TransientFault
from omnispool.models.catalogue import ModelEntry
from omnispool.runtime.processes import end_processes, with_descendants
from omnispool.settings import load_settings
from omnispool_worker.engine.adapters import adapter_arguments, fetch_adapters
from omnispool_worker.engine.configuration import VllmChanges, engine_arguments
from omnispool_worker.engine.cpu_cache import cache_bytes_on_cpu
from omnispool_worker.engine.forked_core import spare_as_core
from omnispool_worker.engine.gpu_plan import plan_for_gpus
from omnispool_worker.engine.interface import (
    CANARY,
    RUNNERS_UP_ARGUMENT,
    Completion,
    EngineDied,
    EngineStats,
    OnDelta,
)
from omnispool_worker.engine.patches.plugin import confirm_patches, request_patches
from omnispool_worker.engine.preparation import PreparedRequest, VllmPreparer, refusal
from omnispool_worker.engine.private_logs import EngineLogs
from omnispool_worker.engine.start_failures import explaining_failures
from omnispool_worker.engine.weights import fetch_weights
from omnispool_worker.gpus import list_gpus

log = structlog.get_logger()

# The context limit for a model that sets no `context_tokens`. It is enough for one audio window,
# its transcript and a long hint.
_MOST_CONTEXT_TOKENS = 4096
# Each model's GPU memory plan is kept, so that a restarted engine gets the same limits. The job
# processes go on using the limits of the first engine.
_planned: dict[str, dict[str, Any]] = {}


def _stats_logger(stats: EngineStats) -> type:
    class StatsLogger(StatLoggerBase):  # type: ignore[misc]
        def __init__(self, vllm_config: Any, engine_index: int = 0) -> None:
            pass

        def log_engine_initialized(self) -> None:
            pass

        def record(self, scheduler_stats: Any, iteration_stats: Any, **_: Any) -> None:
            if iteration_stats is not None:
                stats.iterations += 1
                stats.preemptions += iteration_stats.num_preempted_reqs
            if scheduler_stats is not None:
                stats.kv_cache_usage = scheduler_stats.kv_cache_usage
                stats.largest_batch = max(stats.largest_batch, scheduler_stats.num_running_reqs)

    return StatsLogger


def _device() -> str:
    if current_platform.is_cuda_alike():
        return "cuda"
    if current_platform.is_cpu():
        return "cpu"
    raise SetupError(
        "This vLLM build is for GPUs, and none was found. Check `nvidia-smi`, or install the CPU "
        "build with: omnispool install-engine --device cpu"
    )


def _engine_processes() -> set[psutil.Process]:
    children = set()
    for child in multiprocessing.active_children():
        with suppress(psutil.Error):
            children.add(psutil.Process(child.pid))
    return with_descendants(children)


def vllm_arguments(
    entry: ModelEntry, of_family: dict[str, Any], changes: VllmChanges
) -> tuple[dict[str, Any], str | None]:
    """Patches vLLM, fetches the weights, and returns vLLM's arguments and the weights' commit."""
    device = _device()
    allow_untested = load_settings(need_database=False).allow_untested_versions
    request_patches(changes.patches_for(entry, device), allow_untested)
    log.info("fetching weights", weights=entry.weights)
    folder, revision = fetch_weights(entry)
    if device == "cuda" and entry.name not in _planned:
        plan = plan_for_gpus(entry, folder, list_gpus())
        _planned[entry.name] = plan.arguments if plan else {}
        log.info("sized for the GPU", **_planned[entry.name])
    arguments = engine_arguments(entry, device, of_family | _planned.get(entry.name, {}))
    for name, value in changes.every_fixed_argument.items():
        if arguments.get(name, value) != value:
            log.warning("ignoring an engine argument that is unsafe for this model", name=name)
    arguments = {"model": str(folder), "served_model_name": entry.name} | arguments
    arguments = arguments | adapter_arguments(fetch_adapters(entry))
    if "max_model_len" not in arguments:
        own = _parsed(entry, arguments).create_model_config().max_model_len
        arguments["max_model_len"] = min(own, _MOST_CONTEXT_TOKENS)
    if device == "cpu" and "kv_cache_memory_bytes" not in arguments:
        arguments["kv_cache_memory_bytes"] = cache_bytes_on_cpu(folder, arguments)
    return changes.applied_to(arguments), revision


def _parsed(entry: ModelEntry, arguments: dict[str, Any]) -> AsyncEngineArgs:
    try:
        return AsyncEngineArgs(**arguments)
    except TypeError as error:
        raise SetupError(f"Check the `engine` table of {entry.name}: {error}") from None


def _completion(
    output: Any, has_runners_up: bool, characters: int = 0, tokens: int = 0
) -> Completion:
    """Converts vLLM's output, skipping the `characters` and `tokens` that were already streamed."""
    choice = output.outputs[0]
    flat = choice.logprobs
    places = range(tokens, min(len(flat or ()), len(choice.token_ids)))
    return Completion(
        token_ids=list(choice.token_ids[tokens:]),
        text=choice.text[characters:],
        finish=choice.finish_reason or "unfinished",
        prompt_tokens=len(output.prompt_token_ids),
        # At each position, the chosen token comes before its runners-up.
        logprobs=[flat.logprobs[flat.start_indices[place]] for place in places],
        top_logprobs=[
            {token: each.logprob for token, each in flat[place].items()}
            for place in (places if has_runners_up else ())
        ],
        cached_tokens=output.num_cached_tokens or 0,
    )


class VllmEngine:
    """Implements `Engine` with vLLM. Making one loads the model, and blocks until it is ready."""

    def __init__(
        self, entry: ModelEntry, family_arguments: dict[str, Any], vllm_changes: VllmChanges
    ) -> None:
        self._stats, self._logs = EngineStats(), EngineLogs()
        self._patches_confirmed = False
        with explaining_failures(entry):
            arguments, revision = vllm_arguments(entry, family_arguments, vllm_changes)
            log.info("starting vLLM", device=_device(), revision=revision)
            parsed = _parsed(entry, arguments)
            parsed.logging_config = self._logs.configuration(parsed.create_logging_config())
            # If either option below were set, vLLM would copy `logging_config` without the
            # `flag_path` that tells its processes when to keep users' words out of their logs.
            parsed.log_level = parsed.log_config_file = None
            with spare_as_core():
                loggers = [_stats_logger(self._stats)]
                self._llm = AsyncLLM.from_engine_args(parsed, stat_loggers=loggers)
        # List the processes now: once the core has died, its children can't be traced to this one.
        self.processes = _engine_processes()
        self.preparer = VllmPreparer(self._llm.input_processor, revision, fetch_adapters(entry))
        self.model, self._adapters = self.preparer.model, self.preparer.adapters
        self._decoder = MsgpackDecoder(EngineCoreRequest)
        self._vocabulary_size = max(self.model.tokenizer.get_vocab().values()) + 1
        gc.freeze()  # keeps full collections from scanning all that vLLM has imported

    @property
    def dead(self) -> bool:
        """Says whether vLLM's core has failed."""
        return bool(self._llm.errored)

    def stats(self) -> EngineStats:
        """Returns the figures from the engine's latest iteration."""
        return self._stats

    async def generate(
        self, prepared: PreparedRequest, request_id: str, on_delta: OnDelta | None = None
    ) -> Completion:
        """Runs one request, and turns vLLM's errors into ours."""
        # These calls to the core need the event loop, and the constructor runs in a thread. The
        # first request is the canary's, so a failure here stops the worker before it takes a job.
        if not self._patches_confirmed:
            await confirm_patches(self._llm.engine_core)
            await self._load_adapters()
            self._patches_confirmed = True
        if not request_id.startswith(CANARY):
            self._logs.make_private()
        request = self._decoder.decode([memoryview(buffer) for buffer in prepared.buffers])
        request.request_id, sampling = request_id, request.sampling_params
        if sampling is None:
            return await self._pool(request)
        has_runners_up = RUNNERS_UP_ARGUMENT in (sampling.extra_args or {})
        characters = tokens = 0
        try:
            async for output in self._llm.generate(request, sampling, request_id):
                final = output
                if on_delta and not output.finished:
                    delta = _completion(output, has_runners_up, characters, tokens)
                    characters, tokens = characters + len(delta.text), tokens + len(delta.token_ids)
                    on_delta(delta)
        except Exception as error:
            if self.dead:
                raise EngineDied from error
            raise refusal(error) from error
        actual = len(final.prompt_token_ids)
        if prepared.prompt_tokens not in (None, actual):
            log.warning("token counts differ", ours=prepared.prompt_tokens, vllm=actual)
        choice = final.outputs[0]
        if choice.finish_reason not in ("stop", "length", "repetition"):
            message = f"vLLM gave up on the request (finish reason: {choice.finish_reason})."
            raise TransientFault(Code.ENGINE_ERROR, message)
        first_token = choice.logprobs[0] if choice.logprobs else {}
        return replace(
            _completion(final, has_runners_up),
            # Whisper's output is not detokenized or checked, since its older tokenizers lack the
            # timestamp tokens.
            unknown_tokens=self._count_unknown(choice.token_ids) if sampling.detokenize else 0,
            first_token_logprobs={token: choice.logprob for token, choice in first_token.items()},
            prompt_logprobs=list(final.prompt_logprobs.logprobs) if final.prompt_logprobs else [],
        )

    async def _pool(self, request: EngineCoreRequest) -> Completion:
        try:
            outputs = self._llm.encode(request, request.pooling_params, request.request_id)
            *_, final = [output async for output in outputs]
        except Exception as error:
            if self.dead:
                raise EngineDied from error
            raise refusal(error) from error
        vector = final.outputs.data.flatten().tolist()
        return Completion([], "", "stop", len(final.prompt_token_ids), vector=vector)

    async def _load_adapters(self) -> None:
        """Loads every adapter in advance, since a failed load during a request kills the engine."""
        for name, adapter in self._adapters.items():
            try:
                await self._llm.add_lora(adapter)
            except Exception as error:
                raise SetupError(
                    f"The adapter {name} cannot be loaded. Check that it was made for this model, "
                    f"or merge it into the weights. {error}"
                ) from None

    def _count_unknown(self, token_ids: list[int]) -> int:
        """Counts ids that the tokenizer lacks, and raises if they are the majority.

        A model often has more logits than its tokenizer has tokens, and a broken model picks those.
        """
        unknown = sum(not 0 <= token < self._vocabulary_size for token in token_ids)
        if 2 * unknown > len(token_ids):
            message = "The model's output is mostly ids that are outside its vocabulary."
            raise PermanentFault(Code.INVALID_OUTPUT, message)
        return unknown

    def shutdown(self) -> None:
        """Ends all of vLLM's processes."""
        # Kill the processes first, since a hung engine would never answer a request to stop.
        end_processes(self.processes, grace_seconds=0.5)
        self._llm.shutdown(timeout=1)
        self._logs.close()
        gc.unfreeze()
