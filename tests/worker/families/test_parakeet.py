"""Reading Parakeet's tokens as words, and its hints, with its real tokenizer and no model."""

import asyncio
from dataclasses import replace

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from omnispool.models.catalogue import load_catalogue
from omnispool.models.thresholds import Thresholds
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families.parakeet import Parakeet
from omnispool_worker.pipeline.transcription.findings import Criteria
from omnispool_worker.pipeline.transcription.recognizer import Options
from omnispool_worker.pipeline.transcription.recognizers.parakeet import ParakeetRecognizer
from tests.support.listener import voice
from tests.support.media import tone


@pytest.fixture(scope="module")
def parakeet():
    entry = load_catalogue()["parakeet-v3"]
    path = hf_hub_download(entry.weights, "tokenizer.json", revision=entry.revision)
    return Parakeet(LoadedModel(None, Tokenizer.from_file(path), None, 0, 1, "cpu"))


def ids(parakeet, pieces):
    return [parakeet.model.tokenizer.token_to_id(piece) for piece in pieces.split()]


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        ("▁ 7 8 8 8", " 7888"),
        ("▁ σ α <unk> .", " σας."),
        ("▁ <unk> ж ▁ в с <unk>", " Ёж всё"),
        ("▁a <unk> <|nospeech|>", " a"),
    ],
)
def test_repeated_tokens_stay_and_letters_outside_the_vocabulary_are_put_back(
    parakeet, pieces, text
):
    assert parakeet.text_of(ids(parakeet, pieces)) == text


def test_punctuation_takes_no_time_and_does_not_count_in_the_probability(parakeet):
    times = [(1.0, 1.25), (1.25, 1.5), (2.5, 2.75), (3.0, 3.25)]
    completion = Completion(
        ids(parakeet, "▁Go od . ▁a"), "", "stop", 0, [0, 0, -9, 0], token_times=times
    )
    words = parakeet.read_words(completion, lead_seconds=0.25)
    assert [(w.text, w.start, w.end, w.probability) for w in words] == [
        ("Good.", 0.75, 1.25, 1),
        ("a", 2.75, 3.0, 1),
    ]


def test_a_hint_in_prose_boosts_only_its_rare_words(parakeet):
    assert parakeet.terms_of("Thank you for calling about Zyrtec. Mink") == ["Zyrtec", "Mink"]
    assert parakeet.terms_of("THE TRUE STORY OF KUBERNETES") == ["kubernetes"]


@pytest.mark.parametrize("pieces", ["▁H el st one", "▁ H e l s t o n e"])
def test_each_way_of_spelling_a_term_is_boosted(parakeet, pieces):
    spec = JobSpec(task="transcribe", model="parakeet-v3", inputs=[], hint="Zyrtec, Helstone")
    boosts, places = parakeet.transcription(tone(1), spec, None).prompt["boosts"], {0}
    for token in ids(parakeet, pieces):
        places = {b.target for b in boosts if b.token == token and b.source in places}
    assert places == {len("▁Zyrtec▁Helstone")}


def test_a_hint_changes_only_words_like_its_terms_and_keeps_their_times(parakeet):
    def completion(text):
        tokens = parakeet.model.tokenizer.encode(text, add_special_tokens=False).ids
        times = [(index / 4, (index + 1) / 4) for index in range(len(tokens))]
        return Completion(tokens, "", "stop", 0, [-0.1] * len(tokens), token_times=times)

    def recognized(boosted):
        async def generate(request, seconds):
            return replace(completion("The cows came to Hilston."), boosted=boosted)

        spec = JobSpec(task="transcribe", model="m", inputs=[], hint="Zyrtec, Helstone")
        criteria = Criteria(spec, Thresholds(), {}, True, model_languages=("en",))
        recognizer = ParakeetRecognizer(parakeet, criteria, generate, None)
        (passage,) = asyncio.run(recognizer.recognize(voice((0, 5)), Options("en"))).passages
        return passage

    plain, hinted = recognized(None), recognized(completion("The Zyrtec came to Helston."))
    assert hinted.text == "The cows came to Helstone."
    assert [word.times for word in hinted.words] == [word.times for word in plain.words]


@pytest.mark.parametrize(("temperature", "codes"), [(None, []), (0, []), (0.2, ["option_ignored"])])
def test_a_temperature_is_warned_of(parakeet, temperature, codes):
    spec = JobSpec(task="transcribe", model="parakeet-v3", inputs=[], temperature=temperature)
    assert [warning.code for warning in parakeet.check(spec)] == codes
