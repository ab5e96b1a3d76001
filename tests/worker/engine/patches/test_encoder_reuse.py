from types import SimpleNamespace

import pytest

from omnispool_worker.engine.interface import SOUND_ARGUMENT

pytestmark = pytest.mark.engine


@pytest.fixture
def step(monkeypatch):
    """Starts requests, named by a letter each. Returns whose encodings they get, and the new."""
    import torch

    from omnispool_worker.engine.patches import encoder_reuse

    runner = SimpleNamespace(device=torch.device("cpu"), max_num_reqs=2, requests={})
    encoded = []

    def encode(_runner, scheduler_output):
        encoded[:] = scheduler_output.scheduled_encoder_inputs
        return [torch.tensor(ord(name)) for name in encoded]

    def step(**sounds):
        for name, sound in sounds.items():
            sampling = SimpleNamespace(extra_args=sound and {SOUND_ARGUMENT: sound})
            runner.requests[name] = SimpleNamespace(sampling_params=sampling)
        output = SimpleNamespace(scheduled_encoder_inputs={name: [0] for name in sounds})
        encodings = encoder_reuse._encode_new_sounds(runner, output)
        assert list(output.scheduled_encoder_inputs) == list(sounds)
        return "".join(chr(int(each)) for each in encodings), "".join(encoded)

    monkeypatch.setattr(encoder_reuse, "_as_shipped", encode)
    return step


def test_a_sound_is_encoded_once_and_each_request_gets_its_own_in_order(step):
    assert step(a="one", b="two") == ("ab", "ab")
    assert step(c="two", d="three", e="one") == ("bda", "d")


def test_requests_that_name_no_sound_share_nothing(step):
    assert [step(a=None), step(b=None)] == [("a", "a"), ("b", "b")]


def test_only_the_latest_sounds_are_kept(step):
    step(a="1", b="2", c="3", d="4")
    assert step(e="5", f="6", g="7", h="4") == ("efgd", "efg")
    assert step(i="1") == ("i", "i")
