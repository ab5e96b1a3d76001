"""Our encoder, features and decoding loop beside transformers', on random weights."""

import asyncio
import json

import numpy as np
import psutil
import pytest

from omnispool.errors import SetupError
from omnispool.models.catalogue import load_catalogue
from omnispool_worker.engine.interface import EngineDied, EngineRequest
from omnispool_worker.engine.parakeet.batching import Limits, batch_sizes, next_batch
from omnispool_worker.engine.parakeet.engine import ParakeetEngine
from omnispool_worker.engine.parakeet.messages import Boost, Transcribe
from omnispool_worker.samples import SPOKEN_WORDS, speech_samples

pytestmark = pytest.mark.lengthy

BLANK = 31
SETTINGS = ("n_fft", "win_length", "hop_length", "feature_size", "preemphasis")


@pytest.fixture(scope="module")
def torch():
    import torch

    with torch.inference_mode():
        yield torch


@pytest.fixture(scope="module")
def miniature(torch, tmp_path_factory):
    """Returns transformers' model and feature extractor, and the folder that holds them."""
    from transformers import ParakeetFeatureExtractor, ParakeetForTDT, ParakeetTDTConfig

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    encoder = sizes | {"num_attention_heads": 4, "num_key_value_heads": 4, "num_mel_bins": 128}
    encoder |= {"subsampling_conv_channels": 8, "initializer_range": 0.2, "scale_input": False}
    config = ParakeetTDTConfig(
        encoder_config=encoder,
        vocab_size=BLANK + 1,
        blank_token_id=BLANK,
        decoder_hidden_size=32,
        initializer_range=0.3,
    )
    model, folder = ParakeetForTDT(config).eval(), tmp_path_factory.mktemp("parakeet")
    for layer in model.encoder.layers:
        layer.conv.norm.running_mean.normal_(0, 0.3)
    model.joint.head.bias[BLANK] += 4  # blanks should be common,
    model.joint.head.bias[BLANK + 1] = -100  # and `generate` must not stay on a frame for ever
    model.save_pretrained(folder)
    extractor = ParakeetFeatureExtractor(feature_size=128)
    settings = {name: getattr(extractor, name) for name in SETTINGS}
    (folder / "processor_config.json").write_text(json.dumps({"feature_extractor": settings}))
    return model, extractor, folder


@pytest.fixture(scope="module")
def load(miniature):
    from omnispool_worker.engine.parakeet.model import load_model

    return lambda precision: load_model(str(miniature[2]), "cpu", precision)


@pytest.fixture(scope="module")
def features(torch, load):
    log_mel = load("float32").log_mel
    return [torch.tensor(log_mel(speech_samples(word))) for word in SPOKEN_WORDS]


def test_the_features_are_those_of_transformers(miniature, features):
    theirs = miniature[1](speech_samples("river"), sampling_rate=16_000, return_tensors="np")
    valid = theirs.input_features[0][theirs.attention_mask[0].astype(bool)]
    np.testing.assert_allclose(features[0], valid, atol=2e-3)


@pytest.mark.parametrize(
    ("precision", "error"), [("float32", 1e-4), ("int8", 0.1), ("bfloat16", 0.1)]
)
def test_a_batch_is_encoded_as_transformers_encodes_each_window(
    miniature, load, features, precision, error
):
    for own, frames in zip(features, load(precision).encode(features), strict=True):
        theirs = miniature[0].get_audio_features(own[None]).pooler_output[0]
        assert (frames - theirs).norm() < error * theirs.norm()


def test_the_tokens_and_their_times_are_those_of_generate(miniature, load, features):
    model, emitted, blanks = load("float32"), 0, 0
    for own, tokens in zip(features, model.decode(model.encode(features), [[]] * 3), strict=True):
        theirs = miniature[0].generate(
            input_features=own[None], decoder_start_token_id=BLANK, eos_token_id=None,
            max_length=99,
            suppress_tokens=list(range(BLANK + 1, BLANK + 6)), return_dict_in_generate=True,
        )  # fmt: skip
        durations = theirs.durations[0]
        steps = zip(theirs.sequences[0], durations.cumsum(0) - durations, durations, strict=True)
        expected = [tuple(map(int, step)) for step in steps if step[0] != BLANK]
        assert [(token.id, token.frame, token.duration) for token in tokens] == expected
        emitted, blanks = emitted + len(expected), blanks + len(durations) - 1 - len(expected)
    assert min(emitted, blanks) > 2


def test_in_int8_a_window_gives_exactly_the_same_in_any_batch(load, features):
    model, hint = load("int8"), [Boost(5, 3, 0, 1), Boost(6, 9, 1, 2)]
    loud = features[1] * 50
    (alone,) = model.decode(model.encode(features[:1]), [[]])
    _, together, _ = model.decode(model.encode([loud, features[0], features[2]]), [hint, [], hint])
    assert together == alone != []


def test_a_boost_leads_into_its_term_and_never_replaces_a_blank(torch, miniature, features):
    from omnispool_worker.engine.parakeet.decoding import GreedyDecoder

    frames = miniature[0].get_audio_features(features[0][None]).pooler_output[0]
    hint = [Boost(5, 100, 0, 1), Boost(6, 200, 1, 2), Boost(7, 200, 2, 3)]
    (tokens,) = GreedyDecoder(miniature[0], _linear_with(torch, {}))([frames], [hint])
    assert [token.id for token in tokens] == ([5, 6, 7] * 20)[: len(tokens)]
    assert len(tokens) > 3
    assert GreedyDecoder(miniature[0], _linear_with(torch, {BLANK: 50}))([frames], [hint]) == [[]]


def test_a_frame_that_gives_tokens_without_end_keeps_only_its_first(torch, miniature, features):
    from omnispool_worker.engine.parakeet.decoding import GreedyDecoder

    frames = miniature[0].get_audio_features(features[0][None]).pooler_output[0]
    stuck = _linear_with(torch, {8: 50, BLANK + 1: 200})
    (tokens,) = GreedyDecoder(miniature[0], stuck)([frames], [[]])
    assert [(token.id, token.frame) for token in tokens] == [(8, at) for at in range(len(frames))]


def _linear_with(torch, changes):
    """Returns a maker of linear layers that adds `changes` to the joint network's outputs."""

    def make(weight, bias):
        bias = bias.clone()
        for index, change in changes.items() if len(bias) == BLANK + 6 else ():
            bias[index] += change
        return lambda rows: torch.nn.functional.linear(rows, weight, bias)

    return make


def test_weights_of_another_model_are_refused(torch, miniature, tmp_path):
    from safetensors.torch import save_file

    from omnispool_worker.engine.parakeet.model import load_model

    miniature[0].config.save_pretrained(tmp_path)
    save_file({"other.weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="they lack"):
        load_model(str(tmp_path), "cpu", "int8")


def test_a_batch_has_the_oldest_request_and_those_nearest_in_length():
    seconds = {"oldest": 10, "long": 30, "b": 12, "short": 1, "a": 9}
    waiting = [Transcribe(name, np.empty((100 * s, 0)), []) for name, s in seconds.items()]
    passes = next_batch(waiting, Limits(requests=4, seconds_a_batch=31, seconds_a_pass=20))
    assert [[each.request_id for each in group] for group in passes] == [["a", "oldest"], ["b"]]


def test_only_the_batch_size_can_be_set():
    entry = load_catalogue()["parakeet-v3"]
    assert batch_sizes(entry.model_copy(update={"engine_cpu": {"max_num_seqs": 3}}))["cpu"] == 3
    with pytest.raises(SetupError, match="only `max_num_seqs`"):
        batch_sizes(entry.model_copy(update={"engine": {"dtype": "float16"}}))


def test_a_cancelled_request_is_not_run_and_a_death_fails_those_that_wait(miniature):
    from tokenizers import Tokenizer, models

    Tokenizer(models.BPE()).save(str(miniature[2] / "tokenizer.json"))
    entry = load_catalogue()["parakeet-v3"].model_copy(update={"weights": str(miniature[2])})
    others = set(psutil.Process().children())
    engine = ParakeetEngine(entry.model_copy(update={"engine": {"max_num_seqs": 1}}))
    (process,) = set(psutil.Process().children()) - others

    async def run():
        request = EngineRequest({"audio": np.tile(speech_samples("river"), 15), "boosts": []}, 9)
        prepared = await engine.preparer.prepare(request)
        process.suspend()
        *cancelled, kept = (
            asyncio.create_task(engine.generate(prepared, str(number))) for number in range(40)
        )
        await asyncio.sleep(0)
        for task in cancelled:
            task.cancel()
        await asyncio.sleep(0.1)
        process.resume()
        await kept
        # Each request takes two iterations, and a few may start before their cancellation is read.
        assert engine.stats().iterations < 40
        process.suspend()
        waiting = asyncio.create_task(engine.generate(prepared, "last"))
        await asyncio.sleep(0.1)
        process.kill()
        with pytest.raises(EngineDied):
            await waiting
        assert engine.dead

    try:
        asyncio.run(run())
    finally:
        engine.shutdown()


def test_bfloat16_decodes_with_a_hint(load, features):
    model = load("bfloat16")
    (tokens,) = model.decode(model.encode(features[:1]), [[Boost(5, 100, 0, 1)]])
    assert {token.id for token in tokens} == {5}
