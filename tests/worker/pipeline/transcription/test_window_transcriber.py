"""What is done when the model skips, loops, translates or invents. The model is played by hand."""

from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from omnispool.errors import Code, TransientFault
from omnispool_worker.families.base import Span, Transcription
from omnispool_worker.helper_models.messages import SpokenLanguage
from omnispool_worker.pipeline.transcription import window_task
from omnispool_worker.pipeline.transcription.fallbacks import RULES
from omnispool_worker.pipeline.transcription.findings import Problem
from tests.support.listener import (
    SENTENCES,
    Reply,
    Said,
    listen,
    replay,
    replay_any_speech_model,
    voice,
)

LOOP = Reply(Transcription([Span(0, None, "and so " * 60)]), "repetition")
SENTENCE = "You do not mean that you thought me so silly."


def said(*spans):
    return Reply(Transcription([Span(*span) for span in spans]))


def test_speech_after_the_last_segment_is_decoded_again():
    heard = replay(voice((100, 128)), said((0, 23, "A")), said((0, 5, "B")))
    assert heard.segments == [(100, 123, "A"), (123, 128, "B")]
    assert (heard.requests, heard.warnings) == ([(28, 0), (5, 0)], [])


def test_a_hole_between_segments_is_decoded_again():
    heard = replay(voice((0, 20)), said((0, 5, "A!"), (12, 20, "C!")), said((0, 7, "B!")))
    assert heard.texts == ["A!", "B!", "C!"]


def test_a_short_tail_is_taken_for_loose_times():
    assert len(replay(voice((0, 10)), said((0, 9.5, "A"))).requests) == 1


def test_a_voice_that_never_gives_words_is_flagged_with_its_times():
    heard = replay(voice((20, 30)), said((0, 5, "A")), said())
    assert heard.warnings == [("speech_not_transcribed", 25, 30)]


def test_a_loop_is_retried_in_halves_then_warmer():
    heard = replay(voice((0, 20)), LOOP, said((0, None, "A")), LOOP, said((0, None, "B")))
    assert [temperature for _, temperature in heard.requests] == [0, 0, 0, 0.4]
    assert (heard.texts, heard.warnings) == (["A", "B"], [])


def test_a_loop_that_stays_is_shortened_and_flagged():
    heard = replay(voice((0, 5)), LOOP, LOOP, LOOP)
    assert heard.segments == [(0, 5, "and so and so")]
    assert heard.warnings == [("output_looped", 0, 5)]


def test_output_that_stays_cut_off_is_flagged():
    cut = Reply(Transcription([Span(0, None, "It was the")]), "length")
    assert replay(voice((0, 5)), cut, cut, cut).warnings == [("output_cut_off", 0, 5)]


@pytest.mark.parametrize("takes", [2, 3, 7])
def test_each_take_of_a_sentence_is_given_at_its_own_time(takes):
    heard = listen([Said(SENTENCE, 3)] * takes)
    assert heard.segments == [(4 * take, 4 * take + 3, SENTENCE) for take in range(takes)]
    assert heard.warnings == []


def test_ordinary_speech_in_one_language_takes_one_request():
    heard = listen([Said(sentence, 3) for sentence in SENTENCES])
    assert (len(heard.texts), len(heard.requests), heard.warnings) == (6, 1, [])


def test_a_slow_speaker_is_not_decoded_twice():
    heard = listen([Said(sentence, 6) for sentence in SENTENCES[:4]])
    assert (len(heard.requests), heard.warnings) == (1, [])


def test_far_too_few_words_for_a_voice_are_flagged():
    assert listen([Said("Well.", 6)]).warnings == [("speech_not_transcribed", 0, 6)]


def test_words_that_the_model_guessed_are_flagged():
    heard = listen(
        [Said(SENTENCE, 3), Said("Something that it could hardly hear.", 3, logprob=-1.5)]
    )
    assert heard.warnings == [("uncertain_words", 4, 7)]


MUSIC = Said("Thanks for watching!", 8, language=None)


@pytest.mark.parametrize("options", [{}, {"language": "en"}])
def test_music_gives_no_words_and_the_speech_beside_it_stays(options):
    heard = listen([MUSIC, Said(SENTENCE, 3)], **options)
    assert (heard.texts, heard.warnings) == ([SENTENCE], [("sound_skipped", 0, 8)])


def test_without_voice_detection_the_words_for_music_are_kept():
    assert listen([MUSIC], voice_detection=False).texts == [MUSIC.text]


def test_a_sentence_that_was_given_the_times_of_a_skipped_one_is_not_trusted():
    first, second = SENTENCES[:2]
    shifted = Reply(Transcription([Span(0, 3.2, second)], "en", {"en": 0.99}))
    assert listen([Said(first, 3), Said(second, 3)], first_reply=shifted).texts == [first, second]


def test_every_problem_has_a_rule():
    assert set(RULES) == set(Problem)


@pytest.mark.parametrize("budget", [0, 3, 9])
def test_retries_stop_at_the_budget_and_each_take_that_is_missing_is_warned_of(budget):
    heard = listen([Said(SENTENCE, 3)] * 7, thresholds={"max_retry_requests": budget})
    assert len(heard.requests) <= 1 + budget
    for start in range(0, 28, 4):
        is_found = (start, start + 3, SENTENCE) in heard.segments
        assert is_found != any(first <= start < last for _, first, last in heard.warnings)


def test_a_suspicion_that_the_budget_leaves_open_becomes_a_warning():
    heard = listen([Said(SENTENCE, 3)] * 2, thresholds={"max_retry_requests": 1})
    assert heard.warnings == [("uncertain_words", 0, 7)]


def test_a_model_that_covers_a_little_more_each_time_is_not_followed_for_ever():
    heard = replay(voice((0, 20)), *[said((0, 1, "A"))] * 6)
    assert heard.warnings == [("speech_not_transcribed", 6, 20)]


def test_each_retry_is_logged_without_its_text():
    with capture_logs() as lines:
        replay(voice((0, 20)), LOOP, said((0, None, SENTENCE)), LOOP, said((0, None, SENTENCE)))
    assert [(line["problem"], line["fallback"], line["requests"]) for line in lines] == [
        ("loop", "halve_anywhere", 2),
        ("loop", "raise_temperature", 3),
    ]
    assert "silly" not in str(lines)
    assert "and so" not in str(lines)


@pytest.mark.parametrize(
    ("sureness", "identified", "texts"),
    [
        (0.8, {"en": 0.2}, []),
        (0.8, {"de": 0.9}, [SENTENCE]),
        (0.8, TransientFault(Code.ENGINE_ERROR, "The helper is missing."), [SENTENCE]),
        (1.0, AssertionError("A clear voice needs no helper."), [SENTENCE]),
    ],
)
def test_music_is_found_for_a_model_that_names_no_language(
    sureness, identified, texts, monkeypatch
):
    async def identify(_attempt, _window):
        if isinstance(identified, Exception):
            raise identified
        return SpokenLanguage(identified, 0)

    monkeypatch.setattr(window_task, "_identify_language", identify)
    window = voice((0, 3))
    window = replace(window, probabilities=window.probabilities * sureness)
    heard = replay_any_speech_model(window, said((0, None, SENTENCE)))
    assert heard.texts == texts
    assert heard.warnings == ([] if texts else [("sound_skipped", 0, 3)])
