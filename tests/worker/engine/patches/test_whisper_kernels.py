"""The parts of Whisper that we put inside vLLM, without starting an engine."""

from types import SimpleNamespace

import pytest

from omnispool_worker.families.whisper_tokens import WhisperTokens

pytestmark = pytest.mark.engine

CONFIG = SimpleNamespace(decoder_start_token_id=50258, vocab_size=51865)


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def kernels():
    from vllm.platforms import current_platform

    if not current_platform.is_cpu():
        pytest.skip("These kernels are in vLLM's CPU build only.")
    current_platform.import_kernels()
    from omnispool_worker.engine.patches import whisper_cpu

    return whisper_cpu


def test_int8_is_close_for_loud_and_quiet_rows_whatever_shares_their_batch(torch, kernels):
    weight, bias = torch.randn(96, 128), torch.randn(96) / 1000
    product = kernels.Int8Product(weight)
    litter = [torch.full((96, 1), torch.nan) for _ in range(100)]  # over any memory just freed
    x = torch.randn(2, 50, 128) * torch.logspace(-3, 3, 50)[:, None]
    exact, found = x @ weight.T + bias, product(x, None, bias)
    assert ((found - exact).norm(dim=-1) / exact.norm(dim=-1)).max() < 0.03
    assert torch.allclose(product(x[1, :3], None, bias), found[1, :3])
    del litter


def test_int8_does_not_overflow_at_the_extremes_or_divide_by_zero(torch, kernels):
    weight = torch.tensor([1.0, -1.0, 0.0]).repeat(32)[:, None].expand(-1, 128)
    x = torch.tensor([1.0, -1.0, 0.0])[:, None].expand(-1, 128)
    assert torch.allclose(kernels.Int8Product(weight)(x, None, None), x @ weight.T)


def test_float16_weights_lose_nothing_that_was_stored_as_float16(torch, kernels):
    weight, bias, x = torch.randn(101, 128).half().float(), torch.randn(101), torch.randn(5, 128)
    found = kernels.Float16Product(weight, bias)(x, None, None)
    assert torch.allclose(found, x @ weight.T + bias, atol=1e-4)


NOT_SPEECH = [7, 900]
TOKENS = WhisperTokens.of(CONFIG)


@pytest.fixture
def rules(torch):
    from omnispool_worker.engine.whisper_rules import WhisperRules

    model = SimpleNamespace(
        hf_config=CONFIG, try_get_generation_config=lambda: {"suppress_tokens": NOT_SPEECH}
    )
    return WhisperRules(SimpleNamespace(model_config=model), torch.device("cpu"), False)


def options(**changes):
    usual = {"task": TOKENS.transcribe, "speech_until": 0, "languages": [], "language_biases": []}
    return SimpleNamespace(extra_args=usual | changes)


def test_each_request_has_its_own_choice_of_languages(torch, rules):
    first, second, third = TOKENS.languages[:3]
    requests = [
        options(),
        options(languages=[second, third]),
        options(language_biases=[(first, -2.5)]),
    ]
    added = [(row, params, [TOKENS.start], []) for row, params in enumerate(requests)]
    rules.update_state(SimpleNamespace(added=added, removed=[], moved=[]))
    logits = torch.zeros(3, CONFIG.vocab_size)
    logits[:, [first, second, third]] = torch.tensor([5.0, 3.0, 4.0])
    found = rules.apply(logits)
    assert found.argmax(-1).tolist() == [first, third, third]
    assert found[1].isfinite().nonzero().flatten().tolist() == [second, third]


@pytest.mark.parametrize("lean_to_times", [-6, 6])
def test_the_rules_leave_exactly_what_the_grammar_allows(torch, rules, lean_to_times):
    tokens = TOKENS
    time = tokens.first_time
    said = [tokens.languages[0], tokens.transcribe, time, 11, time + 90, time + 95, 12]
    params = options()
    added = [(row, params, [tokens.start], said[:row]) for row in range(len(said) + 1)]
    rules.update_state(SimpleNamespace(added=added, removed=[], moved=[]))
    logits = torch.randn(len(added), CONFIG.vocab_size)
    logits[:, time:] += lean_to_times

    for row, found in enumerate(rules.apply(logits.clone())):
        a, b, c, d = tokens.allowed_next([tokens.start, *said[:row]], tokens.transcribe)
        wanted = torch.full_like(found, -torch.inf)
        wanted[a:b], wanted[c:d] = logits[row, a:b], logits[row, c:d]
        wanted[NOT_SPEECH] = -torch.inf
        if wanted[time:].logsumexp(0) > wanted[:time].max():
            wanted[:time] = -torch.inf
        assert torch.equal(found, wanted)
