import pytest

from omnispool_worker.families.base import Span, Transcription
from tests.support.listener import SENTENCES, Reply, replay, voice

FIRST, SECOND = SENTENCES[:2]


def reply(text, logprob=-0.1, end=4):
    words = text.split()
    span = Span(0, end, text, slice(0, len(words)))
    tokens = tuple(map(words.index, words))
    return Reply(Transcription([span]), logprobs=(logprob,) * len(words), tokens=tokens)


def test_a_sure_draft_with_less_padding_is_kept():
    assert replay(voice((0, 4)), reply(FIRST), less_padding=True).texts == [FIRST]


@pytest.mark.parametrize(
    "doubtful",
    [reply(FIRST, logprob=-0.9), reply(f"{FIRST} {FIRST}"), reply(FIRST, end=1), reply("Well.")],
    ids=["unsure", "said twice", "ends early", "too few words"],
)
def test_a_doubtful_one_is_made_again_with_full_padding(doubtful):
    heard = replay(voice((0, 4)), doubtful, reply(SECOND), less_padding=True)
    assert (heard.texts, heard.requests) == ([SECOND], [(4, 0), (4, 0)])
