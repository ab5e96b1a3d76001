import asyncio
import random
from types import SimpleNamespace

import pytest
from tokenizers import Tokenizer

from omnispool.models.thresholds import Thresholds
from omnispool.schemas.requests import JobSpec
from omnispool.words import split_words
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.families.base import Family, Span, Transcription
from omnispool_worker.pipeline.transcription.recognizer import Passage, RecognizedWord
from omnispool_worker.pipeline.transcription.recognizers.hint_terms import find_terms
from omnispool_worker.pipeline.transcription.recognizers.hints import respell
from omnispool_worker.pipeline.transcription.recognizers.prompted import PromptedRecognizer
from tests.support.listener import voice

HINT = "Fatty Coon, Peter Mink, metformin, SQL, Kew, Helstone Manor, Hugh, Zoë, B12, Новак, 东京"
PROSE = "Thank you all. Then they went there, and I think that it was his turn to go."


class Prompted(Family):
    hint_may_cost_words = True

    def transcription(self, audio, spec, language):
        return EngineRequest({}, 100)

    def read_transcription(self, completion):
        return Transcription([Span(0, None, completion.text)] if completion.text else [])


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_pretrained("openai/whisper-tiny")


@pytest.fixture(scope="module")
def merge(tokenizer):
    """A "|" ends a passage. The model is as sure of each word as of any other."""

    def spelt(text):
        tokens = tokenizer.encode(f" {text}", add_special_tokens=False).ids
        return tokens, [-0.1] * len(tokens)

    def merge(plain, hinted, hint=HINT):
        async def generate(request, seconds):
            tokens, logprobs = spelt(hinted)
            return Completion(tokens, hinted, "stop", 0, logprobs)

        spec = JobSpec(task="transcribe", model="m", inputs=[], hint=hint)
        criteria = SimpleNamespace(spec=spec, thresholds=Thresholds())
        family, window = Prompted(SimpleNamespace(tokenizer=tokenizer)), voice((0, 1))
        passages = [Passage(window, text, *spelt(text)) for text in plain.split("|")]
        applying = PromptedRecognizer(family, criteria, generate).apply_hint(window, passages)
        return "|".join(passage.text for passage in asyncio.run(applying))

    return merge


def words(text, probability=0.9):
    return [RecognizedWord(w, probability, (i, i + 1)) for i, w in enumerate(split_words(text))]


@pytest.mark.parametrize(
    ("plain", "hinted", "expected"),
    [
        ("Faddy Koon was ill.", "Fatty Coon was ill.", "Fatty Coon was ill."),
        ("Faddy Koon caught an eel.", "Fatty Coon an eel.", "Fatty Coon caught an eel."),
        ("Faddy Koon caught an eel.", "Fatty Coon cod an eel.", "Fatty Coon caught an eel."),
        ("He takes met forming daily.", "Metformin daily", "He takes metformin daily."),
        ("Met forming helps.", "metformin helps.", "Metformin helps."),
        ("We met in the queue today.", "We met in the Kew, today", "We met in the Kew today."),
        ("It is in sequel now.", "It is in SQL now.", "It is in SQL now."),
        ("Hello.|Faddy Koon came.|Bye.", "Hello. Fatty Coon came.", "Hello.|Fatty Coon came.|Bye."),
        ("Faddy Koon met Pieter Minck.", "Fatty Coon Peter Mink.", "Fatty Coon met Peter Mink."),
        ("Ask Zoe or Peter mink.", "Ask Zoë or Peter Mink.", "Ask Zoë or Peter Mink."),
        ("Ask Coone.", "Ask Coon.", "Ask Coon."),
        ("It is Hilston's.", "It is Helstone's.", "It is Helstone's."),
        ("We met at Hilston.", "We met at Helston.", "We met at Helstone."),
        ("At helstonmanner, yes.", "At Helstone Manor, yes.", "At Helstone Manor, yes."),
        ("Спроси Навака.", "Спроси Новака.", "Спроси Новака."),
        ("我明天去冬景。", "我明天去东京。", "我明天去东京。"),
        ("我們去冬景看看。", "我们去东京看看。", "我们去东京看看。"),
        ("well yes|he said", "Well, yes, he said.", "Well, yes,|he said."),
    ],
)
def test_a_hint_gives_spellings(merge, plain, hinted, expected):
    assert merge(plain, hinted) == expected


@pytest.mark.parametrize(
    ("plain", "hinted", "hint"),
    [
        ("Peter Mink caught an eel.", "Codd an eel.", HINT),
        ("Peter Mink caught an eel.", "Caught an eel.", HINT),
        ("It rained.", "Fatty Coon, Peter Mink, metformin. It rained.", HINT),
        ("It rained.", "", HINT),
        ("It rained, so we left.", "it rained so we left", HINT),
        ("The cows came.", "The Helstone came.", HINT),
        ("The hills came.", "The Helst came.", HINT),
        ("We will go home.", "We will Kew home.", HINT),
        ("take 1.5 mg at -5", "take 15 mg at 5", HINT),
        ("Take B13 daily.", "Take B12 daily.", HINT),
        ("One of us stood in the queue for an hour or more, he said.", "Kew", HINT),
        ("यह काम है", "यह कम है", HINT),
        ("我明天不去冬景", "我明天要去冬景", HINT),
        ("我明天不去。", "我明天要去。", "我要去东京。"),
        ("东京很大，人很多。", "很大，人很多。", HINT),
        ("NASA saw the predecessors.", "NASA SAW THE PREDECESSORS.", "NASA HAD ITS PREDECESSORS"),
        ("He was faithless.", "He was faith.", "faith"),
        ("He was unfaithful.", "He was faithful.", "faithful"),
        ("It was the book.", "It was Thank book.", PROSE),
        ("It was the book.", "It was Thank book.", "Thank"),
        ("It is more than their due.", "It is more then there due.", PROSE),
        ("It is more than their due.", "IT IS MORE THEN THERE DUE", PROSE.upper()),
    ],
)
def test_a_hint_costs_no_word_and_changes_none_to_what_is_unlike_it(merge, plain, hinted, hint):
    assert merge(plain, hinted, hint) == plain


def test_whatever_the_hinted_transcript_skips_or_garbles_stays(merge):
    rng, vocabulary = random.Random(5), PROSE.split()
    for _ in range(100):
        plain = " ".join(rng.choices(vocabulary, k=12)) + " now."
        hinted = [rng.choice([word, word, "", rng.choice(vocabulary)]) for word in plain.split()]
        assert merge(plain, " ".join(filter(None, hinted)), PROSE) == plain


@pytest.mark.parametrize(("probability", "expected"), [(0.4, "Hugh "), (0.9, "he ")])
def test_a_short_word_stays_if_the_model_is_surer_of_it(probability, expected):
    written = respell(words("So he left.", probability), words("So Hugh left.", 0.6), ["Hugh"])
    assert [word.text for word in written[1]] == [expected]


def test_terms_have_the_time_of_the_words_that_they_replace():
    plain, hinted = words("Try met forming at helstonmanner."), "Try metformin at Helstone Manor."
    written = respell(plain, words(hinted), ["metformin", "Helstone", "Manor"])
    assert [[word.times for word in own] for own in written] == [
        [(0, 1)], [(1, 3)], [], [(3, 4)], [(4, 4.5), (4.5, 5)]
    ]  # fmt: skip


def test_the_terms_of_prose_are_its_names_and_rare_words(tokenizer):
    hint = "Thank you all. Kew is where I think we're told Mark ran nginx. Will Smith, cache"
    assert find_terms(hint, tokenizer) == ["Kew", "Mark", "nginx", "Will", "Smith", "cache"]
