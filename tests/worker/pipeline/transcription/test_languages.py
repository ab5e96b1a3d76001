"""Finding each utterance's language, with a model that has Whisper's habits."""

import asyncio
from functools import partial

import pytest

from omnispool.models.thresholds import Thresholds
from omnispool_worker.families.base import Span, Transcription
from omnispool_worker.pipeline.transcription.language_changes import likeliest_languages
from omnispool_worker.pipeline.transcription.language_vote import LanguageVote
from tests.support.listener import SENTENCES, Reply, Said, listen, replay_detecting_first, voice


def speaking(*languages, **habits):
    return [Said(SENTENCES[index], 3.5, code, **habits) for index, code in enumerate(languages)]


@pytest.mark.parametrize(
    "languages", ["en es", "en en en en es", "de en en de", "en fr es ja", "es en es en es"]
)
def test_each_utterance_is_written_in_its_own_language(languages):
    utterances = speaking(*languages.split())
    heard = listen(utterances)
    assert heard.texts == [said.text for said in utterances]
    assert heard.languages == languages.split()


def test_a_window_may_differ_from_the_recordings_main_language():
    assert listen(speaking("es", "es"), main_language="en").languages == ["es", "es"]


def test_english_that_sounds_like_welsh_stays_english_at_no_cost():
    heard = listen(speaking("en", "en", "en", sounds_like={"cy": 0.55, "en": 0.42}))
    assert (heard.languages, len(heard.requests)) == (["en"] * 3, 1)


def test_welsh_is_still_found():
    assert (
        listen(speaking("cy", "cy", sounds_like={"cy": 0.995, "en": 0.002})).languages == ["cy"] * 2
    )


def test_where_detection_is_doubtful_the_better_transcript_wins():
    heard = listen(speaking("en", sounds_like={"ar": 0.5, "en": 0.35}))
    assert (heard.languages, len(heard.requests)) == (["en"], 2)


def test_an_accent_costs_one_question_and_changes_nothing():
    heard = listen(speaking(*["en"] * 5, sounds_like={"en": 0.8, "ar": 0.18}))
    assert (heard.languages, len(heard.requests)) == (["en"] * 5, 2)


def test_near_relatives_count_as_one_language():
    heard = listen(speaking("hi", "hi", sounds_like={"ur": 0.6, "hi": 0.39}), main_language="hi")
    assert heard.languages == ["hi", "hi"]


def test_languages_narrows_the_choice():
    utterances = [
        *speaking("es", sounds_like={"gl": 0.96, "es": 0.03}),
        *speaking("en", "en", "en")[1:],
    ]
    assert listen(utterances, languages=["en", "es"]).languages == ["es", "en", "en"]


def test_a_given_language_is_kept_and_another_one_is_warned_of():
    heard = listen(speaking("en", "es", "en"), language="en")
    assert heard.languages == ["en"] * 3
    assert heard.warnings == [("other_language", 5, 8)]


def test_one_unsure_utterance_does_not_change_the_language():
    evidence = [{"en": 0.99}, {"nl": 0.5, "en": 0.3}, {"en": 0.99}, {"es": 0.97, "en": 0.01}]
    assert likeliest_languages(evidence, [3] * 4, "en", Thresholds()) == ["en", "en", "en", "es"]


def test_the_main_language_is_voted_by_the_first_windows_and_their_lengths():
    vote = LanguageVote(partial(asyncio.sleep, 0))  # no other stretch has a say
    for index, (chances, seconds) in enumerate(
        [({"pt": 0.9}, 4), ({"es": 0.6, "pt": 0.3}, 25), ({}, 30), ({"pt": 1}, 30)]
    ):
        vote.cast(index, chances, seconds)
    assert asyncio.run(vote.winner()) == "es"


def test_a_language_outside_languages_is_warned_of():
    heard = listen(speaking("en", "de", "en"), languages=["en", "es"])
    assert set(heard.languages) <= {"en", "es"}
    assert heard.warnings == [("other_language", 5, 8)]


def test_speech_in_no_language_that_the_model_knows_takes_the_main_one_and_is_flagged():
    heard = listen(speaking("ru", sounds_like={"ru": 0.11, "tr": 0.1}), main_language="en")
    assert (heard.languages, heard.warnings) == (["en"], [("uncertain_words", 0, 3)])


def test_unlikely_words_lead_to_a_language_that_the_window_did_not_show():
    utterances = speaking("fr", "en")
    spans = [
        Span(0, 3.5, "We just wanted to eat more of some of the bones.", slice(0, 1)),
        Span(4.5, 8, utterances[1].text, slice(1, 2)),
    ]
    invented = Reply(Transcription(spans, "en", {"en": 0.98}), logprobs=(-1.05, -0.2))
    assert listen(utterances, first_reply=invented).languages == ["fr", "en"]


@pytest.mark.parametrize(("windows", "proposed"), [(3, "es"), (1, None)])
def test_a_stretch_goes_by_the_language_that_its_job_has_agreed_on(windows, proposed):
    proposals = []

    async def agree(proposal):
        proposals.append(proposal)
        return "pt"

    async def two_windows():
        return [await vote.winner(), await vote.winner()]

    vote = LanguageVote(agree)
    for index in range(windows):
        vote.cast(index, {"es": 0.6, "pt": 0.3}, 25)
    vote.close(windows)
    assert asyncio.run(two_windows()) == ["pt", "pt"]
    assert proposals == [proposed]


def test_a_model_that_detects_in_a_request_of_its_own_is_then_told_the_language():
    detection = Reply(Transcription([], "de", {"de": 0.95}))
    heard, asked = replay_detecting_first(
        voice((0, 4)), detection, Reply(Transcription([Span(0, None, "Guten Tag.")]))
    )
    assert (asked, heard.languages) == (["to be detected", "de"], ["de"])
    assert heard.transcript.language_confidence == pytest.approx(0.95)
