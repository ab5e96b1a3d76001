import random
from functools import partial

import pytest
from tokenizers import Tokenizer

from omnispool_worker.pipeline.transcription.recognizer import Passage
from omnispool_worker.pipeline.transcription.recognizers.hints import respell
from tests.support.listener import voice

HINT = "Fatty Coon, Peter Mink, metformin, SQL, Kew, 东京"


@pytest.fixture(scope="module")
def merge():
    tokenizer = Tokenizer.from_pretrained("openai/whisper-tiny")

    def passages(text):
        parts = [part for part in text.split("|") if part]
        ids = [tokenizer.encode(f" {part}", add_special_tokens=False).ids for part in parts]
        return [
            Passage(voice((0, 1)), p, i, [-0.1] * len(i)) for p, i in zip(parts, ids, strict=True)
        ]

    def merge(plain, hinted):
        merged = respell(passages(plain), passages(hinted), HINT, partial(tokenizer.decode))
        assert all(tokenizer.decode(p.token_ids).strip() == p.text for p in merged)
        assert all(len(p.logprobs) == len(p.token_ids) for p in merged)
        return "|".join(passage.text for passage in merged)

    return merge


@pytest.mark.parametrize(
    ("plain", "hinted", "expected"),
    [
        ("Faddy Koon was ill.", "Fatty Coon was ill.", "Fatty Coon was ill."),
        ("Peter Mink caught an eel.", "Codd an eel.", "Peter Mink caught an eel."),
        ("Peter Mink caught an eel.", "Caught an eel.", "Peter Mink caught an eel."),
        ("Faddy Koon caught an eel.", "Fatty Coon an eel.", "Fatty Coon caught an eel."),
        ("Faddy Koon caught an eel.", "Fatty Coon cod an eel.", "Fatty Coon caught an eel."),
        ("He takes met forming daily.", "He takes metformin daily.", "He takes metformin daily."),
        ("We met in the queue today.", "We met in the Kew today.", "We met in the Kew today."),
        ("It is in sequel now.", "It is in SQL now.", "It is in SQL now."),
        ("Hello.|Faddy Koon came.|Bye.", "Hello. Fatty Coon came.", "Hello.|Fatty Coon came.|Bye."),
        ("It rained.", "Fatty Coon, Peter Mink, metformin. It rained.", "It rained."),
        ("It rained.", "", "It rained."),
        ("It rained.", "Peter Mink. It rained.", "It rained."),
        ("Faddy Koon met Pieter Minck.", "Fatty Coon Peter Mink.", "Fatty Coon met Peter Mink."),
        ("Take 1.5 mg at -5.", "Take 15 mg at 5.", "Take 1.5 mg at -5."),
        ("यह काम है", "यह कम है", "यह काम है"),
        ("我明天不去冬景", "我明天要去冬景", "我明天不去冬景"),
        ("我明天去冬景", "我明天去东京", "我明天去东京"),
        ("well yes he said", "Well, yes, he said.", "Well, yes, he said."),
        ("我們去冬景看看", "我们去东京看看", "我们去东京看看"),
        ("东京很大，人很多。", "很大，人很多。", "东京很大，人很多。"),
    ],
)
def test_a_hint_gives_spellings_and_never_costs_a_word(merge, plain, hinted, expected):
    assert merge(plain, hinted) == expected


def test_whatever_the_hinted_transcript_skips_or_garbles_stays(merge):
    rng = random.Random(5)
    vocabulary = [
        "the",
        "old",
        "man",
        "went",
        "down",
        "to",
        "a",
        "river",
        "and",
        "saw",
        "his",
        "boat",
        "there",
    ]
    for _ in range(100):
        plain = rng.choices(vocabulary, k=12)
        hinted = [rng.choice([word, word, "", rng.choice(vocabulary)]) for word in plain]
        assert merge(" ".join(plain), " ".join(filter(None, hinted))) == " ".join(plain)
