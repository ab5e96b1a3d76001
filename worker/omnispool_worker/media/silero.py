"""The Silero VAD network, as a few large matrix products over a block of frames.

Its ONNX model convolves each frame by itself, which is slower. A test holds the two equal.
"""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

from omnispool_worker.media.mixing import Samples

CONTEXT_SAMPLES = 64  # from before each frame
STATE_SHAPE = (2, 128)  # the LSTM's output and cell

_SPECTRA, _HOP_SAMPLES = 4, 128
_STRIDES = (1, 2, 2, 1)


def packaged_file(name: str) -> Path:
    # Located, not imported: the package's own code needs torch.
    return Path(str(distribution("silero-vad").locate_file(f"silero_vad/data/{name}")))


def _as_matrix(kernel: Samples, steps: int, stride: int) -> Samples:
    """A convolution of width 3 with padding, from all steps of a frame to all of its output's."""
    outputs, inputs, _ = kernel.shape
    starts = range(0, steps, stride)
    matrix = np.zeros((steps + 2, inputs, len(starts), outputs), np.float32)
    for index, start in enumerate(starts):
        matrix[start : start + 3, :, index] = kernel.T
    return matrix[1:-1].reshape(steps * inputs, -1)


class Silero:
    def __init__(self) -> None:
        weights = load_file(packaged_file("silero_vad_16k.safetensors"))
        self._fourier = [half.T.copy() for half in np.split(weights["stft_conv.weight"][:, 0], 2)]
        self._layers, steps = [], _SPECTRA
        for number, stride in enumerate(_STRIDES, 1):
            matrix = _as_matrix(weights[f"conv{number}.weight"], steps, stride)
            steps = -(-steps // stride)
            self._layers.append((matrix, np.tile(weights[f"conv{number}.bias"], steps)))
        # One tanh serves all four gates, since sigmoid(x) = tanh(x / 2) / 2 + 1 / 2.
        self._scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), STATE_SHAPE[1])
        self._from_input = (weights["lstm_cell.weight_ih"].T * self._scale).copy()
        self._from_output = (weights["lstm_cell.weight_hh"].T * self._scale).copy()
        self._bias = (weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]) * self._scale
        self._last = weights["final_conv.weight"].ravel(), weights["final_conv.bias"]

    def __call__(self, rows: Samples, state: Samples) -> Samples:
        """Each row's probability of speech. A row is context and a frame; `state` moves on."""
        outputs = self._recur(self._encode(rows) @ self._from_input + self._bias, state)
        logits = np.maximum(outputs, 0) @ self._last[0] + self._last[1]
        return np.asarray(np.tanh(logits / 2) / 2 + 0.5, np.float32)

    def _encode(self, rows: Samples) -> Samples:
        width = len(self._fourier[0])
        padded = np.concatenate([rows, rows[:, -2 : -2 - CONTEXT_SAMPLES : -1]], axis=1)
        pieces = sliding_window_view(padded, width, axis=1)[:, ::_HOP_SAMPLES].reshape(-1, width)
        real, imaginary = (pieces @ basis for basis in self._fourier)
        features: Samples = np.sqrt(real * real + imaginary * imaginary).reshape(len(rows), -1)
        for matrix, bias in self._layers:
            features = np.maximum(features @ matrix + bias, 0)
        return features

    def _recur(self, inputs: Samples, state: Samples) -> Samples:
        output, cell = state
        outputs = np.empty((len(inputs), len(cell)), np.float32)
        gates, shift = np.empty_like(self._scale), 1 - self._scale
        admit, keep, candidate, emit = np.split(gates, 4)
        for row, following in zip(inputs, outputs, strict=True):
            np.dot(output, self._from_output, out=gates)
            gates += row
            np.tanh(gates, out=gates)
            gates *= self._scale
            gates += shift
            cell *= keep
            cell += admit * candidate
            output = np.multiply(np.tanh(cell), emit, out=following)
        state[0] = output
        return outputs


load_model = cache(Silero)
