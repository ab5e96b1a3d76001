"""Runs Whisper with quicker kernels on a CPU.

Matrix products are over half of Whisper's time in float32. Those over a window's 1,500 positions
are bound by arithmetic, and run in int8. Those over one token a request are bound by memory, and
read their weights as float16, which OpenAI's are anyway. Most of the rest is the encoder's
attention, for which the kernel of vLLM's decoders is quicker than torch's, and as exact.

This replaces vLLM's choice of product (model_executor/layers/utils.py:470) and its encoder's
attention (model_executor/models/whisper.py:111). Delete the patch when `precision = "float32"`,
which leaves it out, is as fast in `make bench`.
"""

import math
import platform
from functools import cache
from typing import Any

import torch
from vllm import _custom_ops as ops
from vllm.model_executor.layers import utils
from vllm.model_executor.models.whisper import WhisperEncoderAttention

from omnispool_worker.engine.int8_range import LARGEST_WEIGHT
from omnispool_worker.engine.patches.plugin import log

_HAS_AVX512 = torch.cpu.get_capabilities().get("avx512_f", False)

_BLOCK_POSITIONS = 128

_as_shipped = utils.dispatch_cpu_unquantized_gemm


class Int8Product:
    """Multiplies by a weight matrix in int8, quantising each input row with its own scale.

    With one scale for the whole batch, a job's result would depend on the other jobs. One scale for
    each audio window would make the rounding error many times larger.
    """

    def __init__(self, weight: torch.Tensor, *, symmetric: bool = True) -> None:
        """Pass `symmetric=False` for inputs not centred on zero, which then get zero points too."""
        # Keep a reference to the scales, since the oneDNN handler holds only a pointer.
        self._scales = weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / LARGEST_WEIGHT
        levels = (weight / self._scales).round()
        self._weight_sums = None if symmetric else (levels * self._scales).sum(dim=1)
        self._handler = ops.create_onednn_scaled_mm(
            levels.to(torch.int8).t(),
            self._scales,
            weight.dtype,
            dynamic_quant=True,
            use_azp=not symmetric,
        )

    def __call__(self, x: torch.Tensor, _weight: object, bias: torch.Tensor | None) -> torch.Tensor:
        rows, row_scales, zero_points = ops.onednn_scaled_int8_quant(
            x.flatten(0, -2).contiguous(), symmetric=self._weight_sums is None
        )
        output = x.new_empty(len(rows), self._handler.n)
        ops.onednn_scaled_mm(
            self._handler, rows, output, row_scales, zero_points, self._weight_sums, bias
        )
        return output.view(*x.shape[:-1], -1)


class Float16Product:
    """Multiplies in float32, with the weights stored as float16."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)

    def __call__(self, x: torch.Tensor, _weight: object, _bias: object) -> torch.Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(x, self._packed)


def attend(layer: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Lets each position of each window attend to the whole window."""
    windows, length, _ = query.shape
    heads = [x.reshape(-1, layer.num_heads, layer.head_size) for x in (query, key, value)]
    # The kernel reads keys and values from a paged KV cache, so a temporary cache is built here.
    count = math.ceil(length / _BLOCK_POSITIONS)
    blocks = torch.arange(windows * count, dtype=torch.int32).view(windows, count)
    places = blocks[:, :1] * _BLOCK_POSITIONS + torch.arange(length)
    keys, values = query.new_zeros(
        2, windows * count, layer.num_heads, _BLOCK_POSITIONS, layer.head_size
    )
    ops.cpu_attn_reshape_and_cache(heads[1], heads[2], keys, values, places.flatten(), "vec")
    lengths = torch.full((windows,), length, dtype=torch.int32)
    starts = torch.arange(windows + 1, dtype=torch.int32) * length
    plan = ops.cpu_attn_get_scheduler_metadata(
        windows,
        layer.num_heads,
        layer.num_heads,
        layer.head_size,
        lengths,
        query.dtype,
        starts,
        causal=False,
        sliding_window_size=-1,
        isa="vec",
        enable_kv_split=False,
    )
    output = query.new_empty(heads[0].shape)
    ops.cpu_attention_with_kv_cache(
        heads[0],
        keys,
        values,
        output,
        starts,
        lengths,
        layer.scale,
        causal=False,
        alibi_slopes=None,
        sliding_window=-1,
        block_table=blocks,
        softcap=0,
        scheduler_metadata=plan,
        s_aux=None,
    )
    return output.view(query.shape)


@cache
def _log_first_use() -> None:
    # The patch only replaces a function, so this log line is the proof that vLLM calls it.
    log.info("Whisper's encoder runs in int8.")


def _choose_product(layer: torch.nn.Module, remove_weight: bool) -> None:
    weight = layer.weight.data
    if weight.dtype != torch.float32:
        _as_shipped(layer, remove_weight)
        return
    if ".encoder." in layer.prefix or layer.prefix.endswith(".kv_proj"):
        _log_first_use()
        # The input of fc2 comes from GELU and is hardly ever below zero, so it is not symmetric.
        layer.cpu_linear = Int8Product(weight, symmetric=not layer.prefix.endswith(".fc2"))
    else:
        layer.cpu_linear = Float16Product(weight, getattr(layer, "bias", None))
    if remove_weight:
        layer.weight = torch.nn.Parameter(weight.new_empty(0), requires_grad=False)


def apply() -> None:
    """Makes vLLM choose these kernels, which are for x86 only."""
    if platform.machine() == "x86_64":
        utils.dispatch_cpu_unquantized_gemm = _choose_product
    if _HAS_AVX512:  # with AVX2 alone, vLLM's kernel takes twice as long as torch's
        WhisperEncoderAttention.forward = attend
