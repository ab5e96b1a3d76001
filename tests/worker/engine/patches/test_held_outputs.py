from types import SimpleNamespace

import numpy as np
import pytest

from omnispool_worker.engine.interface import RUNNERS_UP_ARGUMENT

pytestmark = pytest.mark.engine


@pytest.fixture
def step():
    """Gives each named request its next token, and returns what the front end is sent."""
    from vllm.sampling_params import RequestOutputKind
    from vllm.v1.engine import EngineCoreOutput, FinishReason
    from vllm.v1.outputs import LogprobsLists

    from omnispool_worker.engine.patches.held_outputs import HeldOutputs

    held = HeldOutputs(report_seconds=1000)

    def step(token, names, ending="", with_stop_strings="", streamed="", extra_args=None):
        width = 9 if token % 2 else 3  # it is that of the widest request in the step
        logprobs = LogprobsLists(np.full((1, width), token), np.full((1, width), -token), [1])
        outputs = [
            EngineCoreOutput(name, [token], logprobs, finish_reason=FinishReason.STOP)
            if name in ending
            else EngineCoreOutput(name, [token], logprobs)
            for name in names
        ]
        running = {
            name: SimpleNamespace(
                sampling_params=SimpleNamespace(
                    stop=name in with_stop_strings,
                    extra_args=extra_args,
                    output_kind=RequestOutputKind[
                        "CUMULATIVE" if name in streamed else "FINAL_ONLY"
                    ],
                )
            )
            for name in set(names) - set(ending)
        }
        sent = held.after_iteration(outputs, running)
        for output in sent or []:
            assert (-output.new_logprobs.logprobs[:, 0]).tolist() == output.new_token_ids
        return sent and [(output.request_id, output.new_token_ids) for output in sent]

    step.held = held
    return step


def test_tokens_are_sent_in_order_and_only_when_a_request_ends(step):
    assert step(1, "a") == [("a", [1])], "the first step is reported as a sign of life"
    assert [step(2, "ab"), step(3, "ab")] == [None, None]
    assert step(4, "ab", ending="a") == [("b", [2]), ("a", [2, 3, 4])]
    assert step(5, "bc", ending="bc") == [("b", [3, 4, 5]), ("c", [5])]


def test_a_request_with_stop_strings_is_never_held(step):
    sent = [step(token, "a", with_stop_strings="a") for token in (1, 2, 3)]
    assert sent == [[("a", [1])], [("a", [2])], [("a", [3])]]


def test_an_aborted_request_is_forgotten(step):
    step(1, "ab"), step(2, "ab")
    assert step(3, "b", ending="b") == [("b", [2, 3])]
    assert step.held._later_tokens == {}


def test_a_request_with_runners_up_is_never_held(step):
    sent = [step(token, "a", extra_args={RUNNERS_UP_ARGUMENT: True}) for token in (1, 2, 3)]
    assert sent == [[("a", [1])], [("a", [2])], [("a", [3])]]


def test_a_stream_gets_its_first_token_at_once_and_later_ones_as_they_are_due(step):
    step(1, "a")
    step.held._streams_due = float("inf")
    assert step(2, "ab", streamed="b") == [("b", [2])]
    assert step(3, "ab", streamed="b") is None
    step.held._streams_due = 0
    assert step(4, "ab", streamed="b") == [("b", [3, 4])]
