"""What becomes of Parakeet's words, given what the helper says of their language."""

import asyncio
import math

import numpy as np
import pytest

from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion
from omnispool_worker.families.parakeet import Parakeet, TimedWord
from omnispool_worker.helper_models.messages import SpokenLanguage
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, FRAME_SECONDS
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.findings import Criteria
from omnispool_worker.pipeline.transcription.recognizer import Options
from omnispool_worker.pipeline.transcription.recognizers.parakeet import ParakeetRecognizer
from omnispool_worker.pipeline.transcription.window_transcriber import WindowTranscriber

ENGLISH = "The weather is good today, so we are all walking to the park."
GIBBERISH = "Hukko dodo dibara hakara hihandewa naibo kankar jimbu."
SURE, UNSURE, GUESSED = -0.01, -0.3, -0.8


class Saying:
    """Stands in for the family, and spreads one text over any sound."""

    def __init__(self, text, logprob, seconds):
        words = text.split()
        length = seconds / max(1, len(words))
        self.words = [
            TimedWord(word, at * length, (at + 1) * length, math.exp(logprob), [at], [logprob])
            for at, word in enumerate(words)
        ]

    def transcription(self, *_):
        return None

    def read_words(self, *_):
        return self.words


def transcribe(text, logprob, heard, seconds=4, no_speech=0.05, main=None, **options):
    """Returns the text, its languages, the unsupported one, the warnings and the helper's calls."""
    entry, count, calls = load_catalogue()["parakeet-v3"], round(seconds / FRAME_SECONDS), []
    frames, ones = np.full((count, FRAME_SAMPLES), 0.1, np.float32), np.ones(count, np.float32)
    window = Window(frames, np.arange(count), ones > 0, ones)
    spec = JobSpec(task="transcribe", model=entry.name, inputs=[], **options)
    criteria = Criteria(
        spec, entry.thresholds, Parakeet.language_weights, True, main, entry.languages, False
    )

    async def generate(*_):
        return Completion([], "", "stop", 0)

    async def identify(sound):
        calls.append(sound)
        return SpokenLanguage(heard, no_speech)

    async def run():
        recognizer = ParakeetRecognizer(
            Saying(text, logprob, seconds), criteria, generate, identify
        )
        transcriber = WindowTranscriber(recognizer, criteria)
        await transcriber.run(await recognizer.recognize(window, Options(spec.language)))
        return transcriber

    done = asyncio.run(run())
    unsupported = {each.unsupported_language for each in done.recognitions} - {None}
    kept = " ".join(passage.text for passage in done.passages)
    languages = {passage.language for passage in done.passages}
    return kept, languages, unsupported, {notice.code for notice in done.warnings}, len(calls)


def left_out(language):
    return "", set(), {language}, {"other_language"}, 1


def test_sure_words_need_no_helper():
    assert transcribe(ENGLISH, SURE, {}) == (ENGLISH, {"en"}, set(), set(), 0)


def test_unsure_words_stay_if_the_helper_hears_their_language_or_only_an_unlikely_one():
    for heard in ({"en": 0.8, "ja": 0.2}, {"cy": 0.7, "en": 0.3}, {"de": 0.6, "en": 0.4}):
        assert transcribe(ENGLISH, UNSURE, heard) == (ENGLISH, {"en"}, set(), set(), 1)


@pytest.mark.parametrize("text", [GIBBERISH, "Hukko.", ""])
def test_gibberish_or_no_words_for_a_foreign_language_are_left_out(text):
    assert transcribe(text, UNSURE, {"ja": 0.45, "ko": 0.35, "en": 0.2}) == left_out("ja")


def test_a_near_relative_of_a_known_language_is_not_foreign():
    croatian = "Danas je vrijeme lijepo pa ćemo svi zajedno prošetati do parka."
    assert transcribe(croatian, UNSURE, {"bs": 0.95, "hr": 0.05})[:3] == (croatian, {"hr"}, set())


def test_guesses_about_music_are_dropped():
    outcome = transcribe(GIBBERISH, GUESSED, {"jw": 0.35, "en": 0.3}, no_speech=0.8)
    assert outcome == ("", set(), set(), {"sound_skipped"}, 1)


def test_text_in_another_alphabet_than_the_jobs_language_is_left_out():
    heard = {"ru": 0.6, "pl": 0.4}
    assert transcribe("Ням ням.", SURE, heard, seconds=0.6, language="pl") == left_out("pl")


def test_french_that_was_written_as_english_is_left_out():
    assert transcribe(ENGLISH, SURE, {"fr": 0.7, "en": 0.3}, main="fr") == left_out("fr")


def test_a_real_change_of_language_stays():
    assert transcribe(ENGLISH, SURE, {"en": 1}, main="fr") == (ENGLISH, {"en"}, set(), set(), 1)


def test_a_short_text_gets_the_language_of_its_recording_or_else_of_its_sound():
    assert transcribe("Okay.", SURE, {}, 0.4, main="de") == ("Okay.", {"de"}, set(), set(), 0)
    assert transcribe("Okay.", SURE, {"da": 0.9, "en": 0.1}, 0.4)[1] == {"da"}
