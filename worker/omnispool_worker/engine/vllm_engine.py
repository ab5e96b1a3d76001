"""The real engine: one vLLM AsyncLLM."""

import asyncio
import multiprocessing
from contextlib import suppress
from typing import Any

import psutil
import structlog
import torch
from vllm import AsyncEngineArgs, SamplingParams
from vllm.platforms import current_platform
from vllm.renderers.inputs.preprocess import parse_model_prompt
from vllm.sampling_params import (
    RepetitionDetectionParams,
    RequestOutputKind,
    StructuredOutputsParams,
)
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.metrics.loggers import StatLoggerBase

from omnispool.errors import Code, PermanentFault, SetupError, TransientFault
from omnispool.models.catalogue import ModelEntry
from omnispool.runtime.processes import end_processes, with_descendants
from omnispool_worker.engine.configuration import VllmChanges, engine_arguments, fetch_weights
from omnispool_worker.engine.interface import (
    Completion,
    EngineDied,
    EngineRequest,
    EngineStats,
    LoadedModel,
)

log = structlog.get_logger()

# Shorter patterns still count, as their multiples: a row of ten zeros is no loop, but 32 are.
_LOOP = RepetitionDetectionParams(min_pattern_size=4, max_pattern_size=24, min_count=8)


def _step_counter(stats: EngineStats) -> type:
    class StepCounter(StatLoggerBase):  # type: ignore[misc]
        def __init__(self, vllm_config: Any, engine_index: int = 0) -> None:
            pass

        def log_engine_initialized(self) -> None:
            pass

        def record(self, scheduler_stats: Any, iteration_stats: Any, **_: Any) -> None:
            if iteration_stats is not None:
                stats.steps += 1
                stats.preemptions += iteration_stats.num_preempted_reqs
            if scheduler_stats is not None:
                stats.kv_cache_usage = scheduler_stats.kv_cache_usage
                stats.largest_batch = max(stats.largest_batch, scheduler_stats.num_running_reqs)

    return StepCounter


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


class VllmEngine:
    """Implements `Engine` with vLLM. Making one loads the model, and blocks until it is ready."""

    def __init__(
        self, entry: ModelEntry, family_arguments: dict[str, Any], vllm_changes: VllmChanges
    ) -> None:
        device = _device()
        log.info("fetching weights", weights=entry.weights)
        folder, revision = fetch_weights(entry)
        arguments = engine_arguments(entry, device, family_arguments)
        for name, value in vllm_changes.fixed_arguments.items():
            if arguments.get(name, value) != value:
                log.warning("ignoring an engine argument that is unsafe for this model", name=name)
        arguments = vllm_changes.applied_to(arguments, entry, device)
        try:
            parsed = AsyncEngineArgs(
                **{"model": str(folder), "served_model_name": entry.name} | arguments
            )
        except TypeError as error:
            raise SetupError(f"Check the `engine` table of {entry.name}: {error}") from None
        log.info("starting vLLM", device=device, revision=revision)
        self._stats = EngineStats()
        self._llm = AsyncLLM.from_engine_args(parsed, stat_loggers=[_step_counter(self._stats)])
        # Noted now: once the core has died, its children can no longer be traced to us.
        self._processes = _engine_processes()
        # This process only extracts features. More threads would fight the engine's for cores.
        torch.set_num_threads(1)
        config = self._llm.model_config
        self._vocabulary_size = max(self._llm.renderer.get_tokenizer().get_vocab().values()) + 1
        self.model = LoadedModel(
            revision=revision,
            tokenizer=self._llm.renderer.get_tokenizer(),
            config=config.hf_config,
            context_tokens=config.max_model_len,
            batch_size=self._llm.vllm_config.scheduler_config.max_num_seqs,
            device=device,
            encoder_tokens=self._llm.input_processor.mm_encoder_cache_size,
            items_per_prompt={
                kind: config.multimodal_config.get_limit_per_prompt(kind)
                for kind in entry.modalities
            },
        )

    @property
    def dead(self) -> bool:
        """Says whether vLLM's core has failed."""
        return bool(self._llm.errored)

    def stats(self) -> EngineStats:
        """Returns the figures from vLLM's latest step."""
        return self._stats

    async def generate(self, request: EngineRequest, request_id: str) -> Completion:
        """Runs one request, and turns vLLM's errors into ours."""
        try:
            parsed = parse_model_prompt(self._llm.model_config, request.prompt)
            (rendered,) = await self._llm.renderer.render_cmpl_async([parsed])
            if "decoder_prompt" in request.prompt:
                # vLLM puts a start token in front, but Whisper's hint must come before that.
                wanted = request.prompt["decoder_prompt"]["prompt_token_ids"]
                rendered["decoder_prompt"]["prompt_token_ids"] = wanted
            sampling = _sampling(request)
            if request.json_schema is not None:
                # vLLM would compile the schema's grammar on this event loop, which all jobs share.
                tasks = await self._llm.get_supported_tasks()
                prepare = self._llm.input_processor.process_inputs
                rendered = await asyncio.to_thread(
                    prepare, request_id, rendered, sampling, supported_tasks=tasks
                )
            async for output in self._llm.generate(rendered, sampling, request_id):
                final = output
        except Exception as error:
            if self.dead:
                raise EngineDied from error
            cause = error.__cause__ if error.__cause__ and not str(error) else error
            message = f"vLLM refused the request: {type(cause).__name__}: {cause}"
            raise PermanentFault(Code.ENGINE_ERROR, message) from error
        actual = len(final.prompt_token_ids)
        if request.prompt_tokens not in (None, actual):
            log.warning("token counts differ", ours=request.prompt_tokens, vllm=actual)
        choice = final.outputs[0]
        if choice.finish_reason not in ("stop", "length", "repetition"):
            message = f"vLLM gave up on the request (finish reason: {choice.finish_reason})."
            raise TransientFault(Code.ENGINE_ERROR, message)
        # Weights often have more rows than the tokenizer has tokens, and a broken model picks them.
        unknown = sum(not 0 <= token < self._vocabulary_size for token in choice.token_ids)
        if 2 * unknown > len(choice.token_ids):
            message = "The model's output is mostly ids that are outside its vocabulary."
            raise PermanentFault(Code.INVALID_OUTPUT, message)
        steps = zip(choice.token_ids, choice.logprobs or [], strict=False)
        first_step = choice.logprobs[0] if choice.logprobs else {}
        return Completion(
            token_ids=list(choice.token_ids),
            text=choice.text,
            finish=choice.finish_reason,
            prompt_tokens=actual,
            logprobs=[step[token].logprob for token, step in steps],
            unknown_tokens=unknown,
            first_token_logprobs={token: choice.logprob for token, choice in first_step.items()},
        )

    def shutdown(self) -> None:
        """Ends all of vLLM's processes."""
        # Killed first: a hung engine would never answer a request to stop.
        end_processes(self._processes, grace_seconds=0.5)
        self._llm.shutdown(timeout=1)


def _sampling(request: EngineRequest) -> SamplingParams:
    schema = request.json_schema
    return SamplingParams(
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        seed=request.seed,
        stop=request.stop,
        stop_token_ids=request.stop_token_ids,
        logprobs=request.first_token_choices if request.logprobs else None,
        detokenize=request.detokenize,
        structured_outputs=None if schema is None else StructuredOutputsParams(json=schema),
        repetition_detection=_LOOP if request.stop_loops else None,
        output_kind=RequestOutputKind.FINAL_ONLY,
        extra_args=request.extra_args,
    )
