"""Running helper models on the GPU, where the worker has one."""

import onnxruntime
import torch

# If the engine runs on a CPU, the pool hides the GPUs from this process.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def onnx_session(path: str) -> onnxruntime.InferenceSession:
    """Loads an ONNX model to run on one thread, or on the GPU if onnxruntime's build can."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    providers = ["CPUExecutionProvider"]
    if DEVICE == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, "CUDAExecutionProvider")
    return onnxruntime.InferenceSession(path, options, providers=providers)
