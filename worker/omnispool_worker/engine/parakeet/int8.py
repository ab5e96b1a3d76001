"""Matrix products in int8 on an x86 CPU."""

import torch

from omnispool_worker.engine.int8_range import LARGEST_WEIGHT

_LARGEST_INPUT = 255


class Int8Linear:
    """Does what a linear layer does, with weights that oneDNN has packed in advance.

    Each row of the input gets its own scale and offset. Torch's dynamic quantization has one for
    the whole batch, which loses quiet speech and makes a job's words depend on the other jobs.
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None = None) -> None:
        self._scales = weight.abs().amax(dim=1).clamp_(min=1e-12) / LARGEST_WEIGHT
        levels = (weight / self._scales[:, None]).round_()
        self._packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self._weight_sums = levels.sum(dim=1) * self._scales
        self._zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = None if bias is None else bias.clone()

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        lowest = rows.amin(dim=1, keepdim=True)
        scale = (rows.amax(dim=1, keepdim=True) - lowest).clamp_(min=1e-12) / _LARGEST_INPUT
        # The conversion truncates, so adding half a level makes it round.
        levels = (rows - (lowest - scale / 2)).div_(scale).to(torch.uint8)
        output = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self._packed, self._scales, self._zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        output.mul_(scale).addcmul_(lowest, self._weight_sums)
        return output if self._bias is None else output.add_(self._bias)
