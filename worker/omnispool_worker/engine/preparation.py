"""Making a request ready for vLLM's core: features, frames, tokens and checks.

This is most of what a request costs outside the engine, so each job process does it for itself.
"""

import asyncio
from dataclasses import dataclass
from functools import cached_property
from pickle import PickleBuffer
from typing import Any
from uuid import uuid4

import cloudpickle
import torch
from vllm import SamplingParams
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
from omnispool_worker.engine.interface import SOUND_ARGUMENT, EngineRequest, LoadedModel
from omnispool_worker.engine.media_file import ADDRESS_ARGUMENT, MediaFile
from omnispool_worker.engine.whisper_features import WhisperFeatures

# Stops an answer that repeats a pattern of 4 to 24 tokens 8 times. A shorter pattern counts as its
# multiples, so ten zeros in a row are no loop, but 32 are.
_LOOP = RepetitionDetectionParams(min_pattern_size=4, max_pattern_size=24, min_count=8)


@dataclass(frozen=True)
class PreparedRequest:
    """Holds vLLM's own message to its core, and how many prompt tokens we counted."""

    buffers: list[Any]  # a MessagePack message, followed by its tensors
    prompt_tokens: int | None
    media: MediaFile | None  # must stay referenced until the request ends, to keep the file open


class VllmPreparer:
    """Implements `Preparer` with vLLM's renderer and input processor."""

    def __init__(self, processor: InputProcessor, revision: str | None) -> None:
        self._processor, self._renderer = processor, processor.renderer
        self._encoder = MsgpackEncoder()
        # A core with worker processes of its own would have to copy the features to them anyway.
        parallel = processor.vllm_config.parallel_config
        self._core_maps_media = (
            parallel.distributed_executor_backend == "uni" and parallel.data_parallel_size == 1
        )
        # More threads would fight the engine's, and the other job processes, for cores.
        torch.set_num_threads(1)
        config = processor.model_config
        pad_no_more_than_needed(config.hf_config.model_type)
        takes_media = self._renderer.mm_processor is not None
        limits = self._renderer.mm_processor.info.allowed_mm_limits if takes_media else {}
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
            batches_slow_each_request=processor.vllm_config.device_config.device_type == "cpu",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle fails on classes from a model's repository, which cannot be imported.
        return _rebuilt, (cloudpickle.dumps(self._processor.vllm_config), self.model.revision)

    async def prepare(self, request: EngineRequest) -> PreparedRequest:
        """Renders and encodes the request. Raises a PermanentFault if vLLM refuses it."""
        try:
            arguments = ("", await self._render(request), _sampling(request), ("generate",))
            if request.json_schema is None:
                message = self._processor.process_inputs(*arguments)
            else:  # vLLM compiles the schema's grammar here, which would block the event loop
                message = await asyncio.to_thread(self._processor.process_inputs, *arguments)
        except Exception as error:
            raise refusal(error) from error
        if not self._processor.cache_config.enable_prefix_caching:
            # Without prefix caching, vLLM identifies media by a counter, which starts anew in each
            # job process. The core would take two items with one number for the same, and give a
            # job another's sound.
            for feature in message.mm_features or []:
                feature.identifier = feature.mm_hash = uuid4().hex
        message.trace_headers, media = request.trace, None
        if message.mm_features and self._core_maps_media:
            media, message.mm_features = MediaFile(message.mm_features), None
            sampling = message.sampling_params
            sampling.extra_args = (sampling.extra_args or {}) | {ADDRESS_ARGUMENT: media.address}
        first, *tensors = self._encoder.encode(message)
        buffers = [bytes(first), *map(PickleBuffer, tensors)]
        return PreparedRequest(buffers, request.prompt_tokens, media)

    async def _render(self, request: EngineRequest) -> Any:
        prompt = request.prompt
        if request.padded_samples:
            audio, _ = prompt["encoder_prompt"]["multi_modal_data"]["audio"]
            tokens = prompt["decoder_prompt"]["prompt_token_ids"]
            return self._whisper_features.engine_input(audio, request.padded_samples, tokens)
        parsed = parse_model_prompt(self._processor.model_config, prompt)
        (rendered,) = await self._renderer.render_cmpl_async([parsed])
        return rendered

    @cached_property
    def _whisper_features(self) -> WhisperFeatures:
        filters = self._renderer.mm_processor.info.get_feature_extractor().mel_filters
        return WhisperFeatures(filters, self._processor.model_config.dtype)


def _rebuilt(pickled_config: bytes, revision: str | None) -> VllmPreparer:
    config = cloudpickle.loads(pickled_config)
    return VllmPreparer(InputProcessor(config, renderer_from_config(config)), revision)


def refusal(error: Exception) -> PermanentFault:
    """Returns our error for one that vLLM raised about a request."""
    cause = error.__cause__ if error.__cause__ and not str(error) else error
    message = f"vLLM refused the request: {type(cause).__name__}: {cause}"
    return PermanentFault(Code.ENGINE_ERROR, message)


def _sampling(request: EngineRequest) -> SamplingParams:
    schema, extra_args = request.json_schema, request.extra_args
    if request.sound_id and request.padded_samples:
        padded_sound = f"{request.sound_id}/{request.padded_samples}"
        extra_args = (extra_args or {}) | {SOUND_ARGUMENT: padded_sound}
    return SamplingParams(
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        seed=request.seed,
        stop=request.stop,
        stop_token_ids=request.stop_token_ids,
        allowed_token_ids=request.allowed_token_ids,
        logprobs=request.first_token_choices if request.logprobs else None,
        prompt_logprobs=0 if request.prompt_logprobs else None,
        flat_logprobs=True,
        detokenize=request.detokenize,
        structured_outputs=None if schema is None else StructuredOutputsParams(json=schema),
        repetition_detection=_LOOP if request.stop_loops else None,
        output_kind=RequestOutputKind.FINAL_ONLY,
        extra_args=extra_args,
        skip_clone=True,
        **request.sampling,
    )
