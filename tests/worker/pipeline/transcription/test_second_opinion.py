import pytest

from omnispool_worker.families.base import Span, Transcription
from omnispool_worker.pipeline.transcription.drafts import Passage
from omnispool_worker.pipeline.transcription.merging import WindowTranscript
from omnispool_worker.pipeline.transcription.previous_text import PreviousText
from omnispool_worker.pipeline.transcription.second_opinion import mended
from tests.support.listener import Reply, replay_after, voice

BEFORE = PreviousText(token_ids=[1, 2, 3], language="en")
MISHEARD = "The fairy leaves the harbour at nine every morning."
RIGHT = "The ferry leaves the harbour at nine every morning."


def tokens_of(text):
    return [ord(character) for character in f" {text}"]


def reply(text, logprob=-0.4, language="en", finish="stop", end=4):
    tokens = tokens_of(text)
    transcription = Transcription([Span(0, end, text, slice(0, len(tokens)))], language)
    return Reply(transcription, finish, (logprob,) * len(tokens), tuple(tokens))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("He is gunna go home now.", "He is going to go home now.", "He is going to go home now."),
        ("well yes he said", "Well, yes, he said.", "Well, yes, he said."),
        ("We met.|It was vary cold.", "We met. It was very cold.", "We met.|It was very cold."),
        # The second skipped a sentence, added one, or put a word in place of one.
        ("Thank you.|We sail at nine.", "We sail at nine.", "Thank you.|We sail at nine."),
        ("We sail at nine.", "Thank you. We sail at nine.", "We sail at nine."),
        (
            "Good morning to all. We sail at nine, I think.",
            "So we sail at nine, I think.",
            "Good morning to all. we sail at nine, I think.",
        ),
        ("It is not so cold.", "It is so cold.", "It is not so cold."),
        # It went astray, or gave nothing.
        ("We sail at nine.", "He sold it then.", "We sail at nine."),
        ("We sail at nine.", "", "We sail at nine."),
        # One word for two that have different times.
        ("I saw a|part of it all.", "I saw apart of it all.", "I saw a|part of it all."),
    ],
)
def test_a_second_opinion_changes_words_and_neither_drops_nor_adds_speech(first, second, expected):
    def passages(text):
        parts = [(part, tokens_of(part)) for part in text.split("|") if part]
        return [Passage(voice((0, 1)), part, ids, [-0.1] * len(ids)) for part, ids in parts]

    merged = mended(passages(first), passages(second), lambda ids: "".join(map(chr, ids)))
    assert "|".join(passage.text for passage in merged) == expected


def test_an_unsure_window_is_decoded_alone_and_then_after_the_text_before_it():
    heard, given = replay_after([BEFORE], voice((0, 4)), reply(MISHEARD), reply(RIGHT))
    assert (heard.segments, given) == ([(0, 4, RIGHT)], [None, BEFORE.token_ids])


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        ([("One.", "en"), ("Two.", "en"), ("Three.", "en")], "One. Two. Three."),
        ([("One.", "en"), ("Zwei.", "de"), ("Three.", "en")], "Three."),
        ([("One.", "en"), None, ("Three.", "en")], "Three."),
    ],
    ids=["one language", "a change of language", "a window without words"],
)
def test_the_earlier_text_goes_back_as_far_as_it_is_unbroken(earlier, expected):
    texts = [
        each and PreviousText(token_ids=tokens_of(each[0]), language=each[1]) for each in earlier
    ]
    _, given = replay_after(texts, voice((0, 4)), reply(MISHEARD), reply(RIGHT))
    assert given == [None, tokens_of(expected)]


def test_a_second_opinion_that_loops_is_passed_over():
    looped = reply(RIGHT, finish="repetition")
    assert replay_after([BEFORE], voice((0, 4)), reply(MISHEARD), looped)[0].texts == [MISHEARD]


@pytest.mark.parametrize(
    ("before", "replies"),
    [
        (BEFORE, [reply(MISHEARD, logprob=-0.1)]),
        (BEFORE, [reply(MISHEARD, language="de")]),
        (None, [reply(MISHEARD)]),
        (BEFORE, [reply("The fairy leaves.", end=1), reply("At nine every morning.", end=3)]),
    ],
    ids=["sure", "another language", "nothing to go by", "decoded again already"],
)
def test_other_windows_get_none(before, replies):
    assert replay_after([before], voice((0, 4)), *replies)[1] == [None] * len(replies)


def test_a_checkpoint_keeps_the_first_draft_for_the_next_window_and_a_reading_does_not():
    transcript = replay_after([BEFORE], voice((0, 4)), reply(MISHEARD), reply(RIGHT))[0].transcript
    saved = WindowTranscript.model_validate(transcript.model_dump(mode="json"))
    assert saved.for_next_window == PreviousText(token_ids=tokens_of(MISHEARD), language="en")
    assert saved.without_segments().for_next_window is None


def test_a_translation_leaves_no_text_for_the_next_window():
    heard, _ = replay_after([], voice((0, 4)), reply(RIGHT), task="translate")
    assert heard.transcript.for_next_window is None
