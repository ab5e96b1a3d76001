"""Gives each Whisper request's audio its own LoRA adapter.

vLLM notes which adapter each of the decoder's tokens has (v1/worker/gpu_model_runner.py:2239). It
uses that list in every layer, also in the encoder and in the cross-attention's keys and values,
whose rows are frames of audio. Those would get no adapter, or another request's. Delete this patch
when tests/worker/engine/test_adapters.py passes without it.

Apply it before `encoder_order` and `encoder_reuse`, so that it sees just what is to be encoded.
"""

from copy import copy
from itertools import groupby
from typing import Any

import torch
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

# vLLM's CPU model runner inherits this method, so the patch applies on a CPU too.
_as_shipped = GPUModelRunner._execute_mm_encoder


class _AudioRows:
    """Takes the place of vLLM's "Punica wrapper" in layers whose rows are frames of audio."""

    def __init__(self) -> None:
        # Consecutive rows with the same adapter, as (the adapter's slot or None, number of rows).
        self.runs: list[tuple[int | None, int]] = []

    def add_lora_linear(
        self,
        output: torch.Tensor,
        rows: torch.Tensor,
        downs: Any,
        ups: Any,
        scale: float,
        widths: Any,
    ) -> torch.Tensor:
        slots, lengths = zip(*self.runs, strict=True)
        # With only one adapter run, apply it to all the rows and ignore its stored length. The
        # encoder's row count is not known in advance: the patch `encoder_lengths` may split it.
        if len(slots) == 1:
            lengths = (len(rows),)
        for slot, own, result in zip(
            slots, rows.split(lengths), output.split(lengths), strict=True
        ):
            if slot is not None:
                for down, up, part in zip(downs, ups, result.split(widths, dim=1), strict=True):
                    part += scale * (own @ down[slot, 0].T @ up[slot, 0].T)
        return output


_encoder_rows, _cross_attention_rows = _AudioRows(), _AudioRows()


def _encode_by_adapter(runner: Any, scheduler_output: Any) -> list[torch.Tensor]:
    manager, batch = runner.lora_manager._adapter_manager, runner.input_batch
    if not hasattr(manager, "has_audio_rows"):
        manager.has_audio_rows = True
        for name, layer in manager.modules.items():
            if ".encoder." in name or name.endswith(".kv_proj"):
                layer.punica_wrapper = (
                    _encoder_rows if ".encoder." in name else _cross_attention_rows
                )

    def slot_of(request_id: str) -> int | None:
        adapter = runner.requests[request_id].lora_request
        return manager.lora_index_to_id.index(adapter.lora_int_id) if adapter else None

    _cross_attention_rows.runs = [
        (slot_of(name), runner.requests[name].mm_features[0].mm_position.length)
        for row, name in enumerate(batch.req_ids)
        if batch.num_computed_tokens_cpu[row] == 0
    ]
    scheduled, encodings = scheduler_output.scheduled_encoder_inputs, []
    for slot, names in groupby(scheduled, slot_of):
        of_adapter = copy(scheduler_output)
        of_adapter.scheduled_encoder_inputs = {name: scheduled[name] for name in names}
        _encoder_rows.runs = [(slot, 0)]
        encodings += _as_shipped(runner, of_adapter)
    return encodings


def apply() -> None:
    """Makes the model runner encode audio in groups of requests that have the same adapter."""
    GPUModelRunner._execute_mm_encoder = _encode_by_adapter
