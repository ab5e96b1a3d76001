"""Passages whose times are loose around silences that were cut out, with the real aligner."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from omnispool.models.catalogue import load_helper_entries
from omnispool.schemas.requests import JobSpec
from omnispool_worker.helper_models.weights import fetch_helper_weights, unavailable
from omnispool_worker.pipeline.transcription.recognizer import Passage
from omnispool_worker.pipeline.transcription.segments import make_segments
from omnispool_worker.samples import SENTENCES, speech_samples
from tests.support.decoding import decode_speech
from tests.support.media import RATE, wav

TEXTS, SECONDS_APART = list(SENTENCES.values()), 12


@pytest.fixture(scope="module")
def window():
    sounds = map(speech_samples, SENTENCES)
    sound = np.concatenate([np.pad(each, (0, SECONDS_APART * RATE - len(each))) for each in sounds])
    (speech,) = decode_speech(wav(sound)).windows
    return speech.window


def segments_of(window, ends, weights, **options):
    """Each sentence is a passage, which ends at one of `ends` in the recording."""

    async def align(_, command):
        from omnispool_worker.helper_models.words.aligner import Aligner
        from omnispool_worker.helper_models.words.timing import time_words

        return time_words(Aligner(command.aligner), command.window, command.phrases, "en")

    cuts = [0, *np.searchsorted(window.sources * 0.032, ends)]
    passages = [
        Passage(window[first:after], text, list(map(ord, text)), [])
        for text, first, after in zip(TEXTS, cuts, cuts[1:], strict=False)
    ]
    attempt = SimpleNamespace(
        spec=JobSpec(model="m", inputs=[], **{"task": "transcribe", "channels": "split"} | options),
        family=SimpleNamespace(is_recogniser=True),
        model_helpers=SimpleNamespace(weights=weights),
        ask_model_helper=align,
    )
    recognizer = SimpleNamespace(
        apply_hint=lambda _, passages: asyncio.sleep(0, passages),
        text_of=lambda tokens: "".join(map(chr, tokens)),
    )
    return asyncio.run(make_segments(attempt, recognizer, window, passages))


async def found(role):
    return str(fetch_helper_weights(load_helper_entries()["whisper-tiny"]))


async def missing(role):
    raise unavailable(role, "It is not there.")


async def not_to_be_asked(role):
    raise AssertionError


def assert_each_is_at_its_time(segments):
    assert [segment.text for segment in segments] == TEXTS
    for index, segment in enumerate(segments):
        assert segment.start == pytest.approx(index * SECONDS_APART, abs=0.4)
        assert segment.end < segment.start + 3
        assert segment.words is None


@pytest.mark.lengthy
@pytest.mark.parametrize("ends", [[12.7, 24.7, 30], [0.9, 12.9, 30]], ids=["late", "early"])
def test_no_word_crosses_a_silence_though_its_passage_does(window, ends):
    assert_each_is_at_its_time(segments_of(window, ends, found))


def test_passages_that_end_in_the_silences_need_no_aligner(window):
    assert_each_is_at_its_time(segments_of(window, [6, 18, 30], not_to_be_asked))


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, missing),
        ({"task": "translate"}, not_to_be_asked),
        ({"channels": "mix"}, not_to_be_asked),
    ],
)
def test_text_that_is_not_aligned_is_still_given(window, options, weights):
    segments = segments_of(window, [12.7, 24.7, 30], weights, **options)
    assert " ".join(segment.text for segment in segments) == " ".join(TEXTS)
