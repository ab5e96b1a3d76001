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


def add_logprobs(processor: Any, tokens: LogprobsLists) -> None:
    """Appends all the tokens at once. Those with runners-up or decoded text are left to vLLM."""
    flat, (count, width) = processor.logprobs, tokens.logprobs.shape
    if width > 1 or processor.tokenizer is not None or not isinstance(flat, FlatLogprobs):
        _as_shipped(processor, tokens)
        return
    first, values = len(flat.logprobs), tokens.logprobs[:, 0].tolist()
    flat.start_indices += range(first, first + count)
    flat.end_indices += range(first + 1, first + count + 1)
    flat.token_ids += tokens.logprob_token_ids[:, 0].tolist()
    flat.logprobs += values
    flat.ranks += tokens.sampled_token_ranks.tolist()
    flat.decoded_tokens += [None] * count
    processor.cumulative_logprob = sum(values, processor.cumulative_logprob)


def apply() -> None:
    """Replaces the method with which the front end reads each output."""
    LogprobsProcessor._update_sample_logprobs = add_logprobs
