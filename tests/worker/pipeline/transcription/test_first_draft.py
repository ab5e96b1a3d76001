import pytest

from omnispool_worker.families.base import Span, Transcription
from tests.support.listener import SENTENCES, Reply, replay, voice

FIRST, SECOND = SENTENCES[:2]


def reply(text, logprob=-0.1, end=4, languages=None):
    words = text.split()
    span = Span(0, end, text, slice(0, len(words)))
    tokens = tuple(map(words.index, words))
    return Reply(
        Transcription([span], "en", languages or {}),
        logprobs=(logprob,) * len(words),
        tokens=tokens,
    )


@pytest.mark.parametrize("languages", [{}, {"en": 0.6, "de": 0.15}], ids=["sure", "an accent"])
def test_a_sure_draft_with_less_padding_is_kept(languages):
    draft = reply(FIRST, languages=languages)
    assert replay(voice((0, 4)), draft, less_padding=True).texts == [FIRST]


@pytest.mark.parametrize(
    "doubtful",
    [
        reply(FIRST, logprob=-0.9),
        reply(f"{FIRST} {FIRST}"),
        reply(FIRST, end=1),
        reply("Well."),
        reply(FIRST, languages={"en": 0.6, "de": 0.3}),
        reply(FIRST, languages={"en": 0.4}),
    ],
    ids=[
        "unsure",
        "said twice",
        "ends early",
        "too few words",
        "a rival language",
        "no clear language",
    ],
)
def test_a_doubtful_one_is_made_again_with_full_padding(doubtful):
    heard = replay(voice((0, 4)), doubtful, reply(SECOND), less_padding=True)
    assert (heard.texts, heard.requests) == ([SECOND], [(4, 0), (4, 0)])
