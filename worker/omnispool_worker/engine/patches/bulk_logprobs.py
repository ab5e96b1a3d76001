"""Lets vLLM's front end take the log-probabilities of a request's held tokens all at once.

It goes through them token by token, in the worker's main process.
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
    """Replaces the method that reads each output. Unlike the others, this is for the front end."""
    LogprobsProcessor._update_sample_logprobs = add_logprobs
