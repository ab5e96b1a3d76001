"""Making a request ready for vLLM's core: features, frames, tokens and checks.

This is most of what a request costs outside the engine, so each job process does it for itself.
"""

import asyncio
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pickle import PickleBuffer
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import torch
from vllm import PoolingParams, SamplingParams
from vllm.lora.request import LoRARequest
from vllm.renderers import renderer_from_config
from vllm.renderers.inputs.preprocess import parse_model_prompt
from vllm.sampling_params import (
    RepetitionDetectionParams,
    RequestOutputKind,
    StructuredOutputsParams,
)
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.serial_utils import MsgpackEncoder

from omnispool.errors import Code, PermanentFault
from omnispool_worker.engine.clip_padding import pad_no_more_than_needed
from omnispool_worker.engine.interface import (
    RUNNERS_UP_ARGUMENT,
    SOUND_ARGUMENT,
    EngineRequest,
    LoadedModel,
    SharedPrompt,
)
from omnispool_worker.engine.media_file import ADDRESS_ARGUMENT, MediaFile
from omnispool_worker.engine.whisper_features import WhisperFeatures

# Stops an answer that repeats a pattern of 4 to 24 tokens 8 times. A single repeated token counts
# as a pattern of 4, so it is stopped after 32 repeats.
_LOOP = RepetitionDetectionParams(min_pattern_size=4, max_pattern_size=24, min_count=8)


@dataclass(frozen=True)
class PreparedRequest:
    """Holds vLLM's own message to its core, and how many prompt tokens we counted."""

    buffers: list[Any]  # a MessagePack message, followed by its tensors
    prompt_tokens: int | None
    media: MediaFile | None  # must stay referenced until the request ends, to keep the file open


@dataclass
class _RenderedPrompt:
    rendering: asyncio.Future[Any]
    media: MediaFile | None = None


class VllmPreparer:
    """Implements `Preparer` with vLLM's renderer and input processor."""

    def __init__(
        self, processor: InputProcessor, revision: str | None, adapters: dict[str, Path]
    ) -> None:
        self._adapter_folders = adapters
        self.adapters = {
            name: LoRARequest(name, number, str(folder))
            for number, (name, folder) in enumerate(adapters.items(), 1)
        }
        self._shared: WeakKeyDictionary[SharedPrompt, _RenderedPrompt] = WeakKeyDictionary()
        self._processor, self._renderer = processor, processor.renderer
        self._encoder = MsgpackEncoder()
        # Pass features in a mapped file only if vLLM's core runs the model itself. A core with
        # worker processes would have to copy the features to them anyway.
        parallel = processor.vllm_config.parallel_config
        self._core_maps_media = (
            parallel.distributed_executor_backend == "uni" and parallel.data_parallel_size == 1
        )
        # Use one thread, so as not to compete for cores with the engine and other job processes.
        torch.set_num_threads(1)
        config = processor.model_config
        pad_no_more_than_needed(config.hf_config.model_type)
        takes_media = self._renderer.mm_processor is not None
        limits = self._renderer.mm_processor.info.allowed_mm_limits if takes_media else {}
        ends = SamplingParams()
        ends.update_from_generation_config(
            processor.generation_config_fields, self._renderer.get_eos_token_id()
        )
        self.model = LoadedModel(
            revision=revision,
            tokenizer=self._renderer.get_tokenizer(),
            config=config.hf_config,
            context_tokens=config.max_model_len,
            batch_size=processor.scheduler_config.max_num_seqs,
            device=processor.vllm_config.device_config.device_type,
            encoder_tokens=processor.mm_encoder_cache_size,
            items_per_prompt=dict(limits),
            vllm_model_config=config,
            end_token_ids=frozenset(ends.all_stop_token_ids),
            batches_slow_each_request=processor.vllm_config.device_config.device_type == "cpu",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle fails on classes from a model's repository, which cannot be imported.
        config = cloudpickle.dumps(self._processor.vllm_config)
        return _rebuilt, (config, self.model.revision, self._adapter_folders)

    async def prepare(self, request: EngineRequest) -> PreparedRequest:
        """Renders and encodes the request. Raises a PermanentFault if vLLM refuses it."""
        shared = request.shared_prompt or SharedPrompt()
        if shared not in self._shared:
            rendering = self._render(replace(request, shared_prompt=None), shared.id)
            self._shared[shared] = _RenderedPrompt(asyncio.ensure_future(rendering))
        prompt = self._shared[shared]
        try:
            rendered = await asyncio.shield(prompt.rendering)
            adapter = self.adapters[request.adapter] if request.adapter else None
            arguments = ("", rendered, _parameters(request), ("generate", "embed"), None, adapter)
            if request.json_schema is None:
                message = self._processor.process_inputs(*arguments)
            else:  # vLLM compiles the schema's grammar here, which would block the event loop
                message = await asyncio.to_thread(self._processor.process_inputs, *arguments)
        except Exception as error:
            raise refusal(error) from error
        if request.continuation:
            message.prompt_token_ids = [*message.prompt_token_ids, *request.continuation]
        # The core treats media items with equal identifiers as the same, so give each a unique one.
        # vLLM's own identifiers are counters that restart in each job process, or hashes that omit
        # a video's sound, so one job could get another's media.
        for number, feature in enumerate(message.mm_features or []):
            feature.identifier = feature.mm_hash = f"{shared.id}/{number}"
        # Salt the prefix cache, or a quick reply could reveal how another job's prompt begins.
        message.cache_salt = message.cache_salt or shared.id
        message.trace_headers, media = request.trace, None
        if message.mm_features and self._core_maps_media and not request.pools:
            media = prompt.media = prompt.media or MediaFile(message.mm_features)
            message.mm_features = None
            sampling = message.sampling_params
            sampling.extra_args = (sampling.extra_args or {}) | {ADDRESS_ARGUMENT: media.address}
        first, *tensors = self._encoder.encode(message)
        buffers = [bytes(first), *map(PickleBuffer, tensors)]
        return PreparedRequest(buffers, request.prompt_tokens, media)

    async def _render(self, request: EngineRequest, prompt_id: str) -> Any:
        prompt = request.prompt
        if request.padded_samples:
            audio, _ = prompt["encoder_prompt"]["multi_modal_data"]["audio"]
            tokens = prompt["decoder_prompt"]["prompt_token_ids"]
            return self._whisper_features.engine_input(audio, request.padded_samples, tokens)
        if self._processor.cache_config.enable_prefix_caching and "multi_modal_data" in prompt:
            # vLLM skips hashing the media if each item comes with an id.
            names = {
                kind: [f"{prompt_id}/{kind}/{number}" for number in range(len(items))]
                for kind, items in prompt["multi_modal_data"].items()
            }
            prompt = prompt | {"multi_modal_uuids": names}
        parsed = parse_model_prompt(self._processor.model_config, prompt)
        (rendered,) = await self._renderer.render_cmpl_async([parsed])
        return rendered

    @cached_property
    def _whisper_features(self) -> WhisperFeatures:
        filters = self._renderer.mm_processor.info.get_feature_extractor().mel_filters
        return WhisperFeatures(filters, self._processor.model_config.dtype)


def _rebuilt(
    pickled_config: bytes, revision: str | None, adapters: dict[str, Path]
) -> VllmPreparer:
    config = cloudpickle.loads(pickled_config)
    return VllmPreparer(InputProcessor(config, renderer_from_config(config)), revision, adapters)


def refusal(error: Exception) -> PermanentFault:
    """Returns our error for one that vLLM raised about a request."""
    cause = error.__cause__ if error.__cause__ and not str(error) else error
    message = f"vLLM refused the request: {type(cause).__name__}: {cause}"
    return PermanentFault(Code.ENGINE_ERROR, message)


def _parameters(request: EngineRequest) -> SamplingParams | PoolingParams:
    if request.pools:
        return PoolingParams(task="embed")
    schema, extra_args = request.json_schema, request.extra_args
    if request.sound_id and request.padded_samples:
        padded_sound = f"{request.sound_id}/{request.padded_samples}"
        extra_args = (extra_args or {}) | {SOUND_ARGUMENT: padded_sound}
    if request.top_logprobs:
        extra_args = (extra_args or {}) | {RUNNERS_UP_ARGUMENT: True}
    runners_up = max(request.first_token_choices, request.top_logprobs)
    return SamplingParams(
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        seed=request.seed,
        stop=request.stop,
        stop_token_ids=request.stop_token_ids,
        allowed_token_ids=request.allowed_token_ids,
        logprobs=runners_up if request.logprobs else None,
        prompt_logprobs=0 if request.prompt_logprobs else None,
        flat_logprobs=True,
        detokenize=request.detokenize,
        structured_outputs=None if schema is None else StructuredOutputsParams(json=schema),
        repetition_detection=_LOOP if request.stop_loops else None,
        output_kind=RequestOutputKind.CUMULATIVE
        if request.streams
        else RequestOutputKind.FINAL_ONLY,
        extra_args=extra_args,
        skip_clone=True,
        **request.sampling,
    )
