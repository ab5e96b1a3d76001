"""Whisper with LoRA adapters, whose encoder and cross-attention vLLM alone would adapt wrongly."""

import pytest

from omnispool.models.catalogue import load_catalogue
from omnispool_worker.engine.weights import fetch_weights
from tests.support.adapters import make_adapter
from tests.support.hosting import hosting
from tests.support.media import SAMPLE
from tests.worker.engine.test_whisper_engine import core_of, submit_to_a_paused_core

pytestmark = [pytest.mark.engine, pytest.mark.slow]

EVERY_LAYER = r"[qkv]_proj|out_proj|fc\d"


def test_each_job_in_a_batch_gets_its_own_adapter_as_in_transformers(cluster, tmp_path):
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    weights, _ = fetch_weights(load_catalogue().find("whisper-tiny"))
    base = WhisperForConditionalGeneration.from_pretrained(weights)
    models = {"adapted-whisper": base}
    for seed, name in enumerate(["tiny-one", "tiny-two"]):
        models[name] = make_adapter(base, tmp_path / name, EVERY_LAYER, seed=seed, strength=0.015)
    settings = [f'adapters.{name} = "{tmp_path / name}"' for name in list(models)[1:]]
    settings += [
        'family = "whisper"',
        f'weights = "{weights}"',
        "engine_cpu.max_num_batched_tokens = 8192",
    ]
    with hosting(cluster, "adapted-whisper", tmp_path, *settings, miniature=False) as whisper:
        jobs = {}
        for name in models:
            whisper.model, fields = name, {"task": "transcribe", "language": "en", "max_tokens": 99}
            (jobs[name],) = submit_to_a_paused_core(whisper, [SAMPLE.read_bytes()], **fields)
        core_of(whisper).resume()
        outcomes = {name: whisper.outcome(job) for name, job in jobs.items()}

    def logprobs(model, request, tokens):
        audio, rate = request.prompt["encoder_prompt"]["multi_modal_data"]["audio"]
        features = WhisperProcessor.from_pretrained(weights)(audio, sampling_rate=rate)
        prompt = request.prompt["decoder_prompt"]["prompt_token_ids"]
        with torch.no_grad():
            logits = model(
                torch.tensor(features.input_features),
                decoder_input_ids=torch.tensor([prompt + tokens[:-1]]),
            ).logits[0, len(prompt) - 1 :]
        return logits.log_softmax(-1)[range(len(tokens)), tokens].tolist()

    for name, outcome in outcomes.items():
        request, completion = outcome.requests[0], outcome.completions[0]
        assert outcome.result.model == name
        for other, model in models.items():
            theirs = pytest.approx(logprobs(model, request, completion.token_ids), abs=0.01)
            assert (completion.logprobs == theirs) == (other == name), (name, other)
