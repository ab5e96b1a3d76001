"""Lets vLLM's front end read the log-probabilities of many tokens at once.

The patch `held_outputs` delivers all of a request's tokens together, and vLLM would loop over them
one by one in the worker's main process (v1/engine/logprobs.py:73). Delete this patch when that
loop is vectorised, or together with `held_outputs`.
"""

from typing import Any

from vllm.logprobs import FlatLogprobs
from vllm.v1.engine.logprobs import LogprobsProcessor
from vllm.v1.outputs import LogprobsLists

_as_shipped = LogprobsProcessor._update_sample_logprobs


def add_logprobs(processor: Any, steps: LogprobsLists) -> None:
    """Gives what vLLM would. Steps with runners-up, or whose tokens need text, are left to it."""
    flat, (count, width) = processor.logprobs, steps.logprobs.shape
    if width > 1 or processor.tokenizer is not None or not isinstance(flat, FlatLogprobs):
        _as_shipped(processor, steps)
        return
    first, values = len(flat.logprobs), steps.logprobs[:, 0].tolist()
    flat.start_indices += range(first, first + count)
    flat.end_indices += range(first + 1, first + count + 1)
    flat.token_ids += steps.logprob_token_ids[:, 0].tolist()
    flat.logprobs += values
    flat.ranks += steps.sampled_token_ranks.tolist()
    flat.decoded_tokens += [None] * count
    processor.cumulative_logprob = sum(values, processor.cumulative_logprob)


def apply() -> None:
    """Replaces the method with which the front end reads each output."""
    LogprobsProcessor._update_sample_logprobs = add_logprobs
