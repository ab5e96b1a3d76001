from types import SimpleNamespace

import pytest

from omnispool.errors import PermanentFault, SetupError
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.engine.whisper_tokens import WhisperTokens
from omnispool_worker.families.base import Span
from omnispool_worker.families.whisper import Whisper
from tests.support.media import tone
from tests.support.whisper_tokens import allowed_after, whisper_vocabulary


@pytest.fixture(scope="module")
def vocabulary():
    return whisper_vocabulary()


@pytest.fixture
def whisper(vocabulary):
    return Whisper(LoadedModel(None, vocabulary, None, 448, 1, "cpu"))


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
    ("ending", "last"),
    [
        (" Two<|4.00|>", Span(2.5, 4, "Two")),
        (" Two", Span(2.5, None, "Two")),
        ("", Span(0, 2, "One.")),
    ],
)
def test_output_is_read_into_spans(whisper, vocabulary, ending, last):
    ids = vocabulary.encode(
        f"<|fr|><|transcribe|><|0.00|> One.<|2.00|><|2.50|>{ending}<|endoftext|>"
    )
    first = dict(zip(vocabulary.encode("<|fr|><|de|><|nocaptions|>"), [0.0, -99, 0.0], strict=True))
    transcription = whisper.read_transcription(
        Completion(ids, "", "stop", 1, first_token_logprobs=first)
    )
    assert (transcription.spans[0], transcription.spans[-1]) == (Span(0, 2, "One."), last)
    assert transcription.language == "fr"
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
    a, b, c, d = allowed_after(WhisperTokens.of(vocabulary), vocabulary.encode(so_far))
    assert all(a <= token < b or c <= token < d for token in vocabulary.encode(allowed))
    assert not any(a <= token < b or c <= token < d for token in vocabulary.encode(banned))


def test_a_segment_opened_before_the_speech_ends_cannot_be_left_empty(vocabulary):
    tokens = WhisperTokens.of(vocabulary)
    so_far = vocabulary.encode("<|en|><|transcribe|><|0.00|> a<|23.00|><|23.00|>")
    limits = [
        allowed_after(tokens, so_far, speech_until=until)[1]
        for until in vocabulary.encode("<|28.00|><|22.00|>")
    ]
    assert limits == [tokens.end, tokens.end + 1]


def test_weights_without_times_are_asked_for_text_alone(vocabulary):
    tokens, opening = WhisperTokens.of(vocabulary), vocabulary.encode("<|en|><|transcribe|>")
    assert allowed_after(tokens, opening, timed=False) == [tokens.no_times, tokens.first_time, 0, 0]
    said = [*opening, *vocabulary.encode("<|notimestamps|> One. Two.")]
    assert allowed_after(tokens, said, timed=False) == [0, tokens.end + 1, 0, 0]
    whisper = Whisper(LoadedModel(None, vocabulary, None, 448, 1, "cpu", gives_times=False))
    assert whisper.transcription(tone(1), spec(), None).extra_args["timed"] is False
    (span,) = whisper.read_transcription(Completion([*said, tokens.end], "", "stop", 1)).spans
    assert span == Span(0, None, "One. Two.")
    assert vocabulary.decode(said[span.tokens]) == " One. Two."


def test_weights_with_times_can_be_asked_for_text_alone(vocabulary):
    whisper = Whisper(LoadedModel(None, vocabulary, None, 448, 1, "cpu"))
    request = whisper.transcription(tone(1), spec(), None)
    assert whisper.without_times(request).extra_args == request.extra_args | {"timed": False}
    assert request.extra_args["timed"] is True


def test_added_tokens_move_no_others_and_are_read_as_words():
    vocabulary = whisper_vocabulary(added=[" dyspnoea"])
    assert WhisperTokens.of(vocabulary) == WhisperTokens(50258, 50364)
    ids = vocabulary.encode("<|en|><|transcribe|><|0.00|> No dyspnoea<|2.00|>")
    assert ids[-2] == 51865
    whisper = Whisper(LoadedModel(None, vocabulary, None, 448, 1, "cpu"))
    spans = whisper.read_transcription(Completion(ids, "", "stop", 1)).spans
    assert spans == [Span(0, 2, "No dyspnoea")]
    assert allowed_after(WhisperTokens.of(vocabulary), ids[:-1])[2:] == [50365, 51865]


def test_another_layout_of_tokens_is_refused():
    vocabulary = SimpleNamespace(convert_tokens_to_ids=lambda _names: [1, 900, 2, 3])
    with pytest.raises(SetupError, match="speech"):
        WhisperTokens.of(vocabulary)


def test_english_only_weights_are_given_no_language_and_refuse_others(vocabulary):
    # Their ids are each one lower, since they have one token of text fewer.
    english = SimpleNamespace(
        **vars(vocabulary)
        | {
            "convert_tokens_to_ids": lambda names: [
                token - 1 for token in vocabulary.convert_tokens_to_ids(names)
            ],
            "convert_ids_to_tokens": lambda ids: vocabulary.convert_ids_to_tokens(
                [token + 1 for token in ids]
            ),
        }
    )
    whisper = Whisper(LoadedModel(None, english, None, 448, 1, "cpu"))
    request = whisper.transcription(tone(1), spec(), None)
    assert request.prompt["decoder_prompt"]["prompt_token_ids"] == [50257]
    first = allowed_after(WhisperTokens.of(english), [], position=request.extra_args["position"])
    assert first[0] == 50363
    assert whisper.read_transcription(Completion([50363, 262], "", "stop", 1)).language == "en"
    assert whisper.check(spec(language="en")) == []
    with pytest.raises(PermanentFault, match="only English"):
        whisper.check(spec(language="de"))


@pytest.mark.parametrize(
    ("padding", "seconds", "padded"), [(30, 5, None), (15, 5, 15), (15, 14.5, 18), (15, 16, None)]
)
def test_less_padding_keeps_silence_after_the_speech(vocabulary, padding, seconds, padded):
    whisper = Whisper(LoadedModel(None, vocabulary, None, 448, 1, "cpu", padding_seconds=padding))
    request = whisper.with_less_padding(whisper.transcription(tone(seconds), spec(), None))
    assert (request and request.padded_samples / 16_000) == padded
