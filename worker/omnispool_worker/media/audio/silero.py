"""Loads the Silero VAD model from the silero-vad package, rewritten to run three times as fast.

onnxruntime convolves each frame of a batch separately. The rewritten graph lays the frames side by
side as one 2D input, which onnxruntime convolves in one go, with the same results.
"""

import runpy
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import onnxruntime

_FIRST_AXIS = "first_axis"


def model_path() -> Path:
    """Returns the ONNX file's path without importing `silero_vad`, which would import torch."""
    name = "silero_vad/data/silero_vad_16k_sequence.onnx"
    return Path(str(distribution("silero-vad").locate_file(name)))


@cache
def load_model() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Use no thread pool, so that the session still works in a forked process.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    model = _with_frames_side_by_side(model_path().read_bytes())
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _with_frames_side_by_side(content: bytes) -> bytes:
    # Load only onnx's protobuf classes, since importing the whole package takes a second.
    schema = runpy.run_path(str(distribution("onnx").locate_file("onnx/onnx_ml_pb2.py")))
    original, model = (schema["ModelProto"].FromString(content) for _ in range(2))
    graph, weights = model.graph, {tensor.name: tensor for tensor in model.graph.initializer}
    int64 = schema["TensorProto"].INT64
    graph.initializer.add(name=_FIRST_AXIS, data_type=int64, dims=[1], int64_data=[0])
    del graph.node[:]
    for node in original.graph.node:
        if node.op_type == "Conv" and node.name.startswith(("/stft", "/encoder")):
            weights[node.input[1]].dims.append(1)
            _add_convolution_of_all_frames(graph, node)
        else:
            graph.node.append(node)
    return bytes(model.SerializeToString())


def _add_convolution_of_all_frames(graph: Any, convolution: Any) -> None:
    given = {attribute.name: attribute.ints for attribute in convolution.attribute}
    (stride,), (before, after) = given["strides"], given["pads"]
    (tensor, *weights), (output,) = convolution.input, convolution.output
    operations: list[tuple[str, list[str], dict[str, list[int]]]] = [
        ("Transpose", [], {"perm": [1, 2, 0]}),  # the input is (frame, channel, time)
        ("Unsqueeze", [_FIRST_AXIS], {}),
        ("Conv", weights, {"strides": [stride, 1], "pads": [before, 0, after, 0]}),
        ("Squeeze", [_FIRST_AXIS], {}),
        ("Transpose", [], {"perm": [2, 0, 1]}),
    ]
    for operator, others, attributes in operations:
        inputs, tensor = [tensor, *others], f"{output}/{len(graph.node)}"
        node = graph.node.add(op_type=operator, input=inputs, output=[tensor])
        for name, values in attributes.items():
            node.attribute.add(name=name, type="INTS", ints=values)
    node.output[0] = output
