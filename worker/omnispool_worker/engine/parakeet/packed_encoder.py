"""Parakeet's encoder in int8, for a CPU.

The frames of all windows are packed into one matrix without padding, for the linear layers. Only
attention and convolutions look at a frame's neighbours, and they take one window at a time. So a
window's output is exactly the same in any batch.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from omnispool_worker.engine.parakeet.int8 import Int8Linear


def _fused(*layers: Any, factor: float = 1) -> Int8Linear:
    """Fuses linear layers or pointwise convolutions with the same input into one int8 layer."""
    weight = torch.cat([layer.weight.flatten(1) for layer in layers]).mul_(factor)
    has_bias = layers[0].bias is not None
    return Int8Linear(weight, torch.cat([x.bias for x in layers]) * factor if has_bias else None)


class _FeedForward:
    def __init__(self, norm: Any, source: Any) -> None:
        self._norm, self._widen = deepcopy(norm), _fused(source.linear1)
        # A Conformer halves the feed-forward output before adding it to the residual.
        self._narrow = _fused(source.linear2, factor=0.5)

    def __call__(self, rows: torch.Tensor, _lengths: list[int]) -> torch.Tensor:
        return self._narrow(functional.silu(self._widen(self._norm(rows)), inplace=True))


class _Attention:
    def __init__(self, norm: Any, source: Any, distances: torch.Tensor) -> None:
        """`distances` has the positional encoding of each offset between frames, largest first."""
        self._norm, self._output = deepcopy(norm), _fused(source.o_proj)
        self._inputs = _fused(source.q_proj, source.k_proj, source.v_proj)
        self._content_bias = source.bias_u[:, None].clone()
        self._distance_bias = source.bias_v[:, None].clone()
        self._heads = source.bias_u.shape
        # Project the distances once. transformers does so for each window, which is 8% of its work.
        keys = source.relative_k_proj(distances).mul_(source.scaling)
        self._distance_keys = keys.unflatten(1, self._heads).transpose(0, 1).contiguous()

    def __call__(self, rows: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        windows = self._inputs(self._norm(rows)).unflatten(1, (3, *self._heads)).split(lengths)
        attended = [self._attend(*window.permute(1, 2, 0, 3)) for window in windows]
        return self._output(torch.cat(attended).flatten(1))

    def _attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        heads, length, _ = query.shape
        zero = self._distance_keys.shape[1] // 2
        keys = self._distance_keys[:, zero - length + 1 : zero + length]
        by_distance = (query + self._distance_bias) @ keys.mT
        # The relative shift: starting each row one column earlier than the row above turns scores
        # by (query, distance) into scores by (query, key).
        strides = (by_distance.stride(0), by_distance.stride(1) - 1, 1)
        by_frame = by_distance.as_strided((heads, length, length), strides, length - 1)
        scores = by_frame.baddbmm(query + self._content_bias, key.mT, alpha=key.shape[2] ** -0.5)
        return (scores.softmax(dim=2) @ value).transpose(0, 1)


class _Convolution:
    def __init__(self, norm: Any, source: Any) -> None:
        self._norm = deepcopy(norm)
        self._widen, self._output = _fused(source.pointwise_conv1), _fused(source.pointwise_conv2)
        conv, batch_norm = source.depthwise_conv, source.norm
        statistics = batch_norm.running_mean, batch_norm.running_var, batch_norm.eps
        weight, self._bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, *statistics, batch_norm.weight, batch_norm.bias
        )
        self._weight, self._padding = weight[:, :, None], (0, source.padding)

    def __call__(self, rows: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        windows = functional.glu(self._widen(self._norm(rows))).split(lengths)
        convolved = torch.cat([self._convolve(window) for window in windows])
        return self._output(functional.silu(convolved, inplace=True))

    def _convolve(self, window: torch.Tensor) -> torch.Tensor:
        # Treat the window as a channels-last image one pixel high, which avoids a transposed copy.
        picture = window[None, None].permute(0, 3, 1, 2)
        output = functional.conv2d(
            picture, self._weight, self._bias, padding=self._padding, groups=len(self._weight)
        )
        return output[0, :, 0].T


class _Block:
    def __init__(self, source: Any, distances: torch.Tensor) -> None:
        self._norm = deepcopy(source.norm_out)
        self._layers: list[_FeedForward | _Attention | _Convolution] = [
            _FeedForward(source.norm_feed_forward1, source.feed_forward1),
            _Attention(source.norm_self_att, source.self_attn, distances),
            _Convolution(source.norm_conv, source.conv),
            _FeedForward(source.norm_feed_forward2, source.feed_forward2),
        ]

    def __call__(self, rows: torch.Tensor, lengths: list[int]) -> torch.Tensor:
        for layer in self._layers:
            rows += layer(rows, lengths)
        return self._norm(rows)


class PackedEncoder:
    """Copies what it needs of transformers' model, so that the float32 weights can be freed."""

    def __init__(self, model: Any, max_frames: int, on_copied: Callable[[Any], None]) -> None:
        """`on_copied` is called with each of the model's blocks, once that is no longer needed."""
        encoder = model.encoder
        self._subsampling = deepcopy(encoder.subsampling).to(memory_format=torch.channels_last)
        for layer in self._subsampling.layers:
            # Run the ReLUs in place, since the first one's input takes 100 MB for each window.
            layer.inplace = True
        self._input_scale = encoder.input_scale
        (distances,) = encoder.encode_positions(torch.empty(1, max_frames, 0))
        self._blocks = []
        for layer in encoder.layers:
            self._blocks.append(_Block(layer, distances))
            on_copied(layer)
        self._projector = _fused(model.encoder_projector)

    def __call__(self, features: list[torch.Tensor]) -> list[torch.Tensor]:
        windows = [self._subsampling(each[None])[0] for each in features]
        rows, lengths = torch.cat(windows).mul_(self._input_scale), list(map(len, windows))
        for block in self._blocks:
            rows = block(rows, lengths)
        return list(self._projector(rows).split(lengths))
