from types import SimpleNamespace

import pytest
from tokenizers import Tokenizer

from omnispool.errors import PermanentFault
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families.base import Span
from omnispool_worker.families.whisper import Whisper
from omnispool_worker.families.whisper_tokens import WhisperTokens
from tests.support.media import tone

CONFIG = SimpleNamespace(decoder_start_token_id=50258, vocab_size=51865)


@pytest.fixture(scope="module")
def vocabulary():
    real = Tokenizer.from_pretrained("openai/whisper-tiny")
    return SimpleNamespace(
        encode=lambda text, **_: real.encode(text, add_special_tokens=False).ids,
        decode=lambda ids: real.decode(ids, skip_special_tokens=False),
        convert_ids_to_tokens=lambda ids: list(map(real.id_to_token, ids)),
    )


@pytest.fixture
def whisper(vocabulary):
    return Whisper(LoadedModel(None, vocabulary, CONFIG, 448, 1, "cpu"))


def spec(task="transcribe", **fields):
    return JobSpec(task=task, model="whisper-tiny", inputs=[], **fields)


def test_a_hint_is_marked_with_a_token_that_whisper_has(whisper, vocabulary):
    request = whisper.transcription(tone(1), spec("translate", hint="Zoë\nKatz"), "de")
    prompt = vocabulary.decode(request.prompt["decoder_prompt"]["prompt_token_ids"])
    assert prompt == "<|startofprev|> Zoë Katz<|startoftranscript|>"
    forced = [*request.extra_args["languages"], request.extra_args["task"]]
    assert vocabulary.decode(forced) == "<|de|><|translate|>"


def test_a_long_hint_leaves_room_for_the_transcript_and_warns(whisper):
    job = spec(hint="word " * 900)
    assert whisper.transcription(tone(1), job, "en").max_tokens == 223
    assert [notice.code for notice in whisper.check(job)] == ["hint_shortened"]


def test_a_language_that_these_weights_lack_is_named(whisper):
    with pytest.raises(PermanentFault, match="yue"):
        whisper.check(spec(language="yue"))


@pytest.mark.parametrize(
    ("ending", "last", "more"),
    [
        (" Two<|4.00|>", Span(2.5, 4, "Two"), False),
        (" Two", Span(2.5, None, "Two"), False),
        ("", Span(0, 2, "One."), True),
    ],
)
def test_output_is_read_into_spans(whisper, vocabulary, ending, last, more):
    ids = vocabulary.encode(
        f"<|fr|><|transcribe|><|0.00|> One.<|2.00|><|2.50|>{ending}<|endoftext|>"
    )
    first = dict(zip(vocabulary.encode("<|fr|><|de|><|nocaptions|>"), [0.0, -99, 0.0], strict=True))
    transcription = whisper.read_transcription(
        Completion(ids, "", "stop", 1, first_token_logprobs=first)
    )
    assert (transcription.spans[0], transcription.spans[-1]) == (Span(0, 2, "One."), last)
    assert (transcription.language, transcription.says_more_follows) == ("fr", more)
    assert transcription.language_probabilities == pytest.approx({"fr": 1, "de": 0})
    assert transcription.no_speech_probability == 1


@pytest.mark.parametrize(
    ("so_far", "allowed", "banned"),
    [
        ("", "<|en|><|su|>", "<|translate|> a<|0.00|>"),
        ("<|en|>", "<|transcribe|>", "<|translate|><|en|>"),
        ("<|en|><|transcribe|>", "<|0.00|><|1.00|>", "<|notimestamps|><|1.02|> a"),
        ("<|en|><|transcribe|><|1.00|>", " a<|endoftext|>", "<|2.00|><|en|>"),
        ("<|en|><|transcribe|><|1.00|> a", " b<|1.02|><|30.00|>", "<|1.00|><|0.50|>"),
        ("<|en|><|transcribe|><|1.00|> a<|2.00|>", "<|2.00|><|endoftext|>", " b<|1.98|>"),
    ],
)
def test_the_grammar_keeps_times_paired_and_rising(vocabulary, so_far, allowed, banned):
    tokens = WhisperTokens.of(CONFIG)
    a, b, c, d = tokens.allowed_next([tokens.start, *vocabulary.encode(so_far)], tokens.transcribe)
    assert all(a <= token < b or c <= token < d for token in vocabulary.encode(allowed))
    assert not any(a <= token < b or c <= token < d for token in vocabulary.encode(banned))


def test_a_segment_opened_before_the_speech_ends_cannot_be_left_empty(vocabulary):
    tokens = WhisperTokens.of(CONFIG)
    so_far = [tokens.start, *vocabulary.encode("<|en|><|transcribe|><|0.00|> a<|23.00|><|23.00|>")]
    limits = [
        tokens.allowed_next(so_far, 0, until)[1]
        for until in vocabulary.encode("<|28.00|><|22.00|>")
    ]
    assert limits == [tokens.end, tokens.end + 1]
