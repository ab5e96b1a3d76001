"""Keeps each Whisper request with its own audio.

vLLM's V1 model runner encodes audio in the scheduler's order (v1/worker/gpu_model_runner.py:2754),
and stores the outputs for cross-attention in the order of the batch's rows. The two differ when a
preempted request resumes beside a new one, and those requests then transcribe each other's audio.
Delete this patch when tests/worker/engine/test_whisper_engine.py passes without it.
"""

from typing import Any

from vllm.v1.worker.gpu_model_runner import GPUModelRunner

# vLLM's CPU model runner inherits this method, so the patch applies on a CPU too.
_as_shipped = GPUModelRunner._execute_mm_encoder


def _encode_in_row_order(runner: Any, scheduler_output: Any) -> Any:
    if not runner.model_config.is_encoder_decoder:
        return _as_shipped(runner, scheduler_output)
    batch, scheduled = runner.input_batch, scheduler_output.scheduled_encoder_inputs
    # The requests that start in this iteration, and so need their audio encoded, in batch order.
    starting = [
        request_id
        for row, request_id in enumerate(batch.req_ids)
        if batch.num_computed_tokens_cpu[row] == 0
    ]
    if set(starting) != set(scheduled):
        # Raising kills the engine, and its jobs are retried. Carrying on could give one job the
        # transcript of another job's audio.
        raise RuntimeError(f"The requests {starting} start, but {list(scheduled)} are encoded.")
    scheduler_output.scheduled_encoder_inputs = {name: scheduled[name] for name in starting}
    return _as_shipped(runner, scheduler_output)


def apply() -> None:
    """Makes the model runner encode audio in the order of the batch's rows."""
    GPUModelRunner._execute_mm_encoder = _encode_in_row_order
