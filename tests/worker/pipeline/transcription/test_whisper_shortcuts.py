import pytest

from omnispool_worker.families.base import Span, Transcription
from tests.support.listener import SENTENCES, Reply, replay_saving, voice, voice_with_pauses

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
    heard, asked = replay_saving(voice((0, 4)), reply(FIRST, languages=languages))
    assert (heard.texts, asked) == ([FIRST], [("less", "no times")])


@pytest.mark.parametrize(
    "doubtful",
    [
        reply(FIRST * 5),
        reply(f"{FIRST} {FIRST}"),
        reply(FIRST, end=1),
        reply("Well."),
        Reply(Transcription([Span(0, 4, FIRST)], "en", {"en": 0.1}, no_speech_probability=0.6)),
    ],
    ids=[
        "a loop",
        "an echo",
        "ends early",
        "too few words",
        "music",
    ],
)
def test_a_doubtful_one_is_made_again_with_full_padding(doubtful):
    heard, asked = replay_saving(voice((0, 4)), doubtful, reply(SECOND))
    assert (heard.texts, heard.requests) == ([SECOND], [(4, 0), (4, 0)])
    assert [padding for padding, _ in asked] == ["less", "full"]


def test_brief_speech_is_asked_for_without_times_and_timed_by_its_pauses():
    window = voice_with_pauses((20, 23), (24, 27))
    heard, asked = replay_saving(window, reply(f"{FIRST} {SECOND}", end=None))
    assert asked == [("less", "no times")]
    assert heard.segments == [(20, 23, FIRST), (24, 27, SECOND)]


@pytest.mark.parametrize(
    ("window", "options"),
    [(voice((0, 11)), {}), (voice((0, 8)), {"voice_detection": False})],
    ids=["longer", "no voice detection"],
)
def test_any_other_window_is_asked_for_with_times(window, options):
    _, asked = replay_saving(window, reply(" ".join(SENTENCES[:3]), end=11), **options)
    assert asked == [("less", "times")]


def test_too_few_words_for_two_utterances_bring_back_the_times_which_find_the_one_skipped():
    window, rest = voice_with_pauses((0, 3), (3.4, 4.8)), "Not on Sundays, though."
    replies = [reply(FIRST, end=None), *[reply(FIRST, end=3)] * 2, reply(rest, end=None)]
    heard, asked = replay_saving(window, *replies)
    assert asked[:3] == [("less", "no times"), ("less", "times"), ("full", "times")]
    assert heard.texts == [FIRST, rest]


def test_a_slow_speaker_who_does_not_pause_needs_no_times():
    heard, asked = replay_saving(voice((0, 4.4)), reply(FIRST, end=None))
    assert asked == [("less", "no times")]
    assert heard.texts == [FIRST]


def test_doubtful_words_get_full_padding_and_still_no_times():
    heard, asked = replay_saving(voice((0, 3)), reply(FIRST * 5, end=None), reply(SECOND, end=None))
    assert asked == [("less", "no times"), ("full", "no times")]
    assert heard.texts == [SECOND]


def test_each_segment_of_one_draft_has_only_its_own_tokens():
    text = f"{FIRST} {SECOND}"
    logprobs = (-0.1,) * len(FIRST) + (-0.3,) * (len(SECOND) + 1)
    draft = Reply(Transcription([Span(0, None, text)]), "stop", logprobs, tuple(map(ord, text)))
    window = voice_with_pauses((0, 3), (4, 7))
    heard, _ = replay_saving(window, *[draft] * 2, segment_details=True)
    details = [segment.details for segment in heard.transcript.segments]
    assert ["".join(map(chr, each.tokens)).strip() for each in details] == [FIRST, SECOND]
    assert [each.avg_logprob for each in details] == pytest.approx([-0.1, -0.3], abs=0.01)
