"""Reading Parakeet's tokens as words, and its hints, with its real tokenizer and no model."""

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families.parakeet import Parakeet, TimedWord
from omnispool_worker.pipeline.transcription.recognizers.boosted_terms import with_terms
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


@pytest.mark.parametrize("pieces", ["▁H el st one", "▁ H e l s t o n e"])
def test_each_way_of_spelling_a_term_is_boosted(parakeet, pieces):
    spec = JobSpec(task="transcribe", model="parakeet-v3", inputs=[], hint="Zyrtec, Helstone")
    boosts, places = parakeet.transcription(tone(1), spec, None).prompt["boosts"], {0}
    for token in ids(parakeet, pieces):
        places = {b.target for b in boosts if b.token == token and b.source in places}
    assert places == {len("▁Zyrtec▁Helstone")}


@pytest.mark.parametrize(
    ("plain", "boosted", "expected"),
    [
        ("at Hilston.", "at Helstone.", "at Helstone."),
        ("at Hilston.", "at Helston.", "at Helstone."),
        ("at hell stone", "at Helstone", "at Helstone"),
        ("the cows came", "the Helstone came", "the cows came"),
        ("the hills came", "the Helst came", "the hills came"),
        ("at helstonmanner now", "at Helstone Manor now", "at Helstone Manor now"),
        ("", "Helstone", ""),
    ],
)
def test_only_a_whole_term_is_taken_and_only_for_words_like_it(plain, boosted, expected):
    def timed(text):
        return [TimedWord(word, at, at + 1, 1, [], []) for at, word in enumerate(text.split())]

    words = with_terms(timed(plain), timed(boosted), ["Helstone", "Manor"])
    assert " ".join(word.text for word in words) == expected
    assert [word.end for word in words[-1:]] == [word.end for word in timed(plain)[-1:]]


@pytest.mark.parametrize(("temperature", "codes"), [(None, []), (0, []), (0.2, ["option_ignored"])])
def test_a_temperature_is_warned_of(parakeet, temperature, codes):
    spec = JobSpec(task="transcribe", model="parakeet-v3", inputs=[], temperature=temperature)
    assert [warning.code for warning in parakeet.check(spec)] == codes
