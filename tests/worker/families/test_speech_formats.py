"""vLLM's own classes build the prompts. The answers have the forms that the model cards give."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from omnispool.models.catalogue import load_catalogue
from omnispool_worker.engine.interface import Completion
from omnispool_worker.engine.weights import fetch_weights
from omnispool_worker.families.speech_formats import format_for
from omnispool_worker.pipeline.transcription.recognizer import Passage
from omnispool_worker.pipeline.transcription.tokens import words_of

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@pytest.fixture(scope="module")
def tokenizer():
    """Like Qwen's, Whisper's makes a token of a common word with the space before it."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(fetch_weights(load_catalogue()["whisper-tiny"])[0])
    tokenizer.add_tokens(["<asr_text>", " Cantonese", " Macedonian"])
    return tokenizer


def answer(tokenizer, text, **chances):
    first = {
        tokenizer.encode(f" {name}", add_special_tokens=False)[0]: math.log(chance)
        for name, chance in chances.items()
    }
    tokens = tokenizer.encode(text, add_special_tokens=False)
    return Completion(tokens, text, "stop", 1, [-0.1] * len(tokens), first_token_logprobs=first)


def parameters(language=None, hint=""):
    from vllm.config.speech_to_text import SpeechToTextParams

    settings = SimpleNamespace(sample_rate=16_000)
    return SpeechToTextParams(np.zeros(1), settings, None, language=language, request_prompt=hint)


@pytest.fixture
def qwen(tokenizer, monkeypatch):
    from vllm.model_executor.models import qwen3_asr

    plain = SimpleNamespace(
        encode=lambda text, **_: tokenizer.encode(text, add_special_tokens=False)
    )
    monkeypatch.setattr(qwen3_asr, "cached_tokenizer_from_config", lambda _: plain)
    monkeypatch.setattr(qwen3_asr, "cached_encode", lambda own, text: own.encode(text))
    return format_for(qwen3_asr.Qwen3ASRForConditionalGeneration, tokenizer)


@pytest.mark.parametrize(
    ("language", "ending"),
    [("yue", " Cantonese<asr_text>"), ("tl", " Filipino<asr_text>"), (None, "")],
)
def test_qwen3_asr_is_told_a_language_by_its_own_name(qwen, tokenizer, language, ending):
    prompt = tokenizer.decode(qwen.prompt(parameters(language))["prompt_token_ids"])
    assert prompt.endswith(f"assistant\nlanguage{ending}")
    for model in ("qwen3-asr-0.6b", "qwen3-asr-1.7b"):
        assert qwen.languages == list(load_catalogue()[model].languages)


def test_qwen3_asr_reports_its_language_and_keeps_it_out_of_the_words(qwen, tokenizer):
    completion = answer(tokenizer, " German<asr_text>Guten Tag.", German=0.8, Dutch=0.1, Klein=0.05)
    read = qwen.read(completion)
    assert read.language == "de"
    assert read.language_probabilities == pytest.approx({"de": 0.8, "nl": 0.1})
    passage = Passage(None, read.spans[0].text, completion.token_ids, completion.logprobs)
    assert [word.text for word in words_of(passage, tokenizer.decode)] == ["Guten ", "Tag."]
    detection = qwen.read(answer(tokenizer, " German", German=0.8))
    assert (detection.spans, detection.language) == ([], "de")


def test_qwen3_asr_tells_no_speech_from_a_text_without_a_language(qwen, tokenizer):
    nothing = qwen.read(answer(tokenizer, " None<asr_text>", **{"None": 0.9}))
    assert (nothing.spans, nothing.no_speech_probability) == ([], pytest.approx(0.9))
    unnamed = qwen.read(answer(tokenizer, " None<asr_text>Hello.", **{"None": 0.9}))
    assert (unnamed.spans[0].text, unnamed.no_speech_probability) == ("Hello.", 0)
    told = qwen.read(answer(tokenizer, " German cars are dear.", German=0.9))
    assert (told.spans[0].text, told.language) == ("German cars are dear.", None)


@pytest.fixture
def moss(tokenizer):
    from vllm.model_executor.models import moss_transcribe_diarize as module

    return format_for(module.MossTranscribeDiarizeForConditionalGeneration, tokenizer)


def test_moss_keeps_its_instruction_beside_a_hint(moss):
    plain, hinted = (moss.prompt(parameters(hint=hint))["prompt"] for hint in ("", "Zoë Katz"))
    assert hinted.replace("热词提示：Zoë Katz", "") == plain != hinted


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("[0.5][S01]Hi there[2.1][2.4][S02]Bye[3]", [(0.5, 2.1, "Hi there"), (2.4, 3, "Bye")]),
        ("[0][S01]See [1] now[4][3][S02]Yes[5]", [(0, 4, "See [1] now"), (4, 5, "Yes")]),
        ("[0][S01]One[1][1.5][S02]Cut o", [(0, 1, "One"), (1.5, None, "Cut o")]),
        ("[0][S01]One[1][1.5][S0", [(0, 1, "One")]),
        ("No marks", [(0, None, "No marks")]),
    ],
)
def test_moss_gives_times_and_no_marks(moss, tokenizer, text, spans):
    completion = answer(tokenizer, text)
    read = moss.read(completion).spans
    assert [(span.start, span.end, span.text) for span in read] == spans
    assert [tokenizer.decode(completion.token_ids[s.tokens]) for s in read] == [
        s.text for s in read
    ]
