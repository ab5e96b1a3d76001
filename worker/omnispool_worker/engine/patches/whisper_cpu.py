"""Runs Whisper in fewer bits on a CPU.

Matrix products are over half of Whisper's time in float32. Those over a window's 1,500 positions
are bound by arithmetic, and run in int8. Those over one token a request are bound by memory, and
read their weights as float16, which OpenAI's are anyway.
"""

import platform
from functools import cache

import torch
from vllm import _custom_ops as ops
from vllm.model_executor.layers import utils

from omnispool_worker.engine.patches.table import log

# Seven bits: without VNNI, the CPU adds pairs of products in 16 bits, which eight would overflow.
_LARGEST_WEIGHT = 63

_as_shipped = utils.dispatch_cpu_unquantized_gemm


class Int8Product:
    """Multiplies in int8, with a scale for each position.

    So a job's result does not depend on its batch. One scale for a whole window would also be many
    times as far from float32.
    """

    def __init__(self, weight: torch.Tensor) -> None:
        # Kept, because the handler only points at them.
        self._scales = weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / _LARGEST_WEIGHT
        self._handler = ops.create_onednn_scaled_mm(
            (weight / self._scales).round().to(torch.int8).t(),
            self._scales,
            weight.dtype,
            dynamic_quant=True,
            use_azp=False,
        )

    def __call__(self, x: torch.Tensor, _weight: object, bias: torch.Tensor | None) -> torch.Tensor:
        rows, row_scales, _ = ops.onednn_scaled_int8_quant(x.flatten(0, -2).contiguous())
        output = x.new_empty(len(rows), self._handler.n)
        ops.onednn_scaled_mm(self._handler, rows, output, row_scales, None, None, bias)
        return output.view(*x.shape[:-1], -1)


class Float16Product:
    """Multiplies in float32, with the weights stored as float16."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        self._packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)

    def __call__(self, x: torch.Tensor, _weight: object, _bias: object) -> torch.Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(x, self._packed)


@cache
def _log_first_use() -> None:
    # Applying only replaces a function. This line shows that vLLM still calls it.
    log.info("Whisper's encoder runs in int8.")


def _choose_product(layer: torch.nn.Module, remove_weight: bool) -> None:
    weight = layer.weight.data
    if weight.dtype != torch.float32:
        _as_shipped(layer, remove_weight)
        return
    if ".encoder." in layer.prefix or layer.prefix.endswith(".kv_proj"):
        _log_first_use()
        layer.cpu_linear = Int8Product(weight)
    else:
        layer.cpu_linear = Float16Product(weight, getattr(layer, "bias", None))
    if remove_weight:
        layer.weight = torch.nn.Parameter(weight.new_empty(0), requires_grad=False)


def apply() -> None:
    """Makes vLLM choose our matrix products for each linear layer. They are for x86 only."""
    if platform.machine() == "x86_64":
        utils.dispatch_cpu_unquantized_gemm = _choose_product
