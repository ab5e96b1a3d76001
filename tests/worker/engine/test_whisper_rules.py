"""Whisper's rules against a plain reading of its grammar, and against vLLM's own processors."""

import random
from types import SimpleNamespace

import pytest

from omnispool_worker.engine.whisper_tokens import WhisperTokens
from tests.support.whisper_tokens import whisper_vocabulary

pytestmark = pytest.mark.engine

TOKENS, VOCABULARY_SIZE, ROWS = WhisperTokens(50258, 50364), 51867, 6  # with two added tokens
NOT_SPEECH = [7, 900]


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("It needs a GPU.")
    return "cuda"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"


@pytest.fixture
def make_rules(torch, monkeypatch):
    from omnispool_worker.engine import whisper_rules

    vocabulary = whisper_vocabulary()
    monkeypatch.setattr(whisper_rules, "cached_tokenizer_from_config", lambda _: vocabulary)
    config = SimpleNamespace(
        model_config=SimpleNamespace(
            try_get_generation_config=lambda: {"suppress_tokens": NOT_SPEECH}
        ),
        scheduler_config=SimpleNamespace(max_num_seqs=ROWS),
    )
    return lambda device: whisper_rules.WhisperRules(config, torch.device(device), False)


def options(**changes):
    usual = {"position": 0, "timed": True, "task": TOKENS.transcribe, "speech_until": 0}
    return SimpleNamespace(extra_args=usual | {"languages": [], "language_biases": []} | changes)


def update(added=(), removed=(), moved=()):
    return SimpleNamespace(added=added, removed=removed, moved=moved)


def test_each_request_has_its_own_choice_of_languages(torch, make_rules, device):
    rules, (first, second, third) = make_rules(device), TOKENS.languages[:3]
    requests = [
        options(),
        options(languages=[second, third]),
        options(language_biases=[(first, -2.5)]),
    ]
    rules.update_state(update([(row, params, [], []) for row, params in enumerate(requests)]))
    logits = torch.zeros(3, VOCABULARY_SIZE)
    logits[:, [first, second, third]] = torch.tensor([5.0, 3.0, 4.0])
    found = rules.apply(logits.to(device))
    assert found.argmax(-1).tolist() == [first, third, third]
    assert found[1].isfinite().nonzero().flatten().tolist() == [second, third]


def by_the_grammar(torch, logits, output, arguments):
    """One request at a time, from its whole output."""
    times, end = TOKENS.times, TOKENS.end
    text = [slice(0, end), slice(times.stop, None)]
    said = [token for token in output if token in times]
    if len(output) < 2:
        task = arguments["task"]
        allowed = [slice(task, task + 1) if output else slice(end + 2, TOKENS.translate)]
    elif not arguments["timed"]:
        no_times = slice(TOKENS.no_times, times.start)
        allowed = [no_times] if len(output) == 2 else [*text, slice(end, end + 1)]
    elif not said:
        allowed = [slice(times.start, times.start + 51)]
    elif output[-1] not in times:
        allowed = [*text, slice(end, end + 1), slice(max(said) + 1, times.stop)]
    elif len(said) % 2 == 0:
        allowed = [slice(end, end + 1), slice(said[-1], times.stop)]
    else:
        may_end = len(said) == 1 or said[-1] >= arguments["speech_until"]
        allowed = [*text, slice(end, end + may_end)]
    wanted = torch.full_like(logits, -torch.inf)
    for part in allowed:
        wanted[part] = logits[part]
    wanted[NOT_SPEECH] = -torch.inf
    only_times = torch.full_like(logits, -torch.inf)
    only_times[times.start : times.stop] = wanted[times.start : times.stop]
    best_other = max(wanted[: times.start].max(), wanted[times.stop :].max())
    return only_times if only_times.logsumexp(0) > best_other else wanted


def test_requests_keep_their_own_rules_as_they_join_move_and_come_back(torch, make_rules, device):
    from vllm.v1.sample.logits_processor import MoveDirectionality
    from vllm.v1.sample.logits_processor.builtin import process_dict_updates

    rules, dice, preempted, seen = make_rules(device), random.Random(0), [], set()
    batch = {}  # kept by the function that vLLM's own processors use

    def newcomer():
        if preempted and dice.random() < 0.7:
            return preempted.pop()
        until = dice.choice([0, TOKENS.times[-1]])
        task = dice.choice([TOKENS.transcribe, TOKENS.translate])
        return options(task=task, timed=dice.random() < 0.8, speech_until=until), []

    for _ in range(150):
        row, size, changes = dice.randrange(ROWS), len(batch), None
        if row >= size or dice.random() < 0.05:
            params, output = newcomer()
            changes = update(added=[(min(row, size), params, [], output)])
        elif dice.random() < 0.1 and row < size - 1:
            preempted.append(batch[row])
            changes = update([], [row], [(size - 1, row, MoveDirectionality.UNIDIRECTIONAL)])
        elif dice.random() < 0.3 and row:
            changes = update(moved=[(row, 0, MoveDirectionality.SWAP)])
        process_dict_updates(batch, changes, lambda params, _, output: (params, output))
        rules.update_state(changes)
        logits = torch.randn(len(batch), VOCABULARY_SIZE)
        logits[:, TOKENS.times.start : TOKENS.times.stop] += dice.choice([-9, -9, 3])
        logits[:, TOKENS.end] = -20
        logits[:, -1] += dice.choice([0, 6])
        for row, found in enumerate(rules.apply(logits.to(device, copy=True)).cpu()):
            params, output = batch[row]
            assert torch.equal(found, by_the_grammar(torch, logits[row], output, params.extra_args))
            output.append(int(found.argmax()))
            seen.add(output[-1])
    assert {VOCABULARY_SIZE - 1, TOKENS.no_times, TOKENS.translate} <= seen


def two_requests():
    outputs = [[], [TOKENS.languages[0], TOKENS.transcribe, TOKENS.first_time, 11]]
    return update([(row, options(), [], said) for row, said in enumerate(outputs)])


def test_a_step_reads_nothing_back_from_the_device(torch, make_rules):
    """Tensors on this device have no values, so waiting for one would raise."""
    rules = make_rules("meta")
    rules.update_state(two_requests())
    assert rules.apply(torch.empty(2, VOCABULARY_SIZE, device="meta")).is_meta


def test_a_step_does_not_wait_for_a_gpu(torch, make_rules, gpu):
    """A plain copy to the device waits too, which only a real one can show."""
    rules, logits = make_rules(gpu), torch.zeros(2, VOCABULARY_SIZE, device=gpu)
    torch.cuda.set_sync_debug_mode("error")
    try:
        rules.update_state(two_requests())
        rules.apply(logits)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert logits[0].isfinite().sum() == len(TOKENS.languages)
