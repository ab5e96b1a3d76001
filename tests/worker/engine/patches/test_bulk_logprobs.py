from types import SimpleNamespace

import numpy as np
import pytest

pytestmark = pytest.mark.engine


def test_held_tokens_get_the_log_probabilities_that_vllm_gives_them():
    from vllm import SamplingParams
    from vllm.v1.engine.logprobs import LogprobsProcessor
    from vllm.v1.outputs import LogprobsLists

    from omnispool_worker.engine.patches.bulk_logprobs import _as_shipped, add_logprobs

    request = SimpleNamespace(sampling_params=SamplingParams(logprobs=8, flat_logprobs=True))
    ours, theirs = (LogprobsProcessor.from_new_request(None, request) for _ in range(2))
    random = np.random.default_rng(0)
    for shape in [(1, 9), (40, 1), (1, 1), (2, 3), (7, 1)]:
        steps = LogprobsLists(
            random.integers(50_000, size=shape),
            -random.random(shape, np.float32),
            random.integers(1, 9, size=shape[0]),
        )
        add_logprobs(ours, steps)
        _as_shipped(theirs, steps)
    assert len(ours.logprobs) == 51
    assert ours.logprobs == theirs.logprobs
    assert ours.cumulative_logprob == pytest.approx(theirs.cumulative_logprob)
