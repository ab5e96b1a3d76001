"""What is done when the model skips, loops or is cut off. The model's replies are given."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.families.base import Span, Transcription
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.language_vote import LanguageVote
from omnispool_worker.pipeline.transcription.segment_times import to_segments
from omnispool_worker.pipeline.transcription.window_transcriber import (
    WindowTranscriber,
    WindowTranscript,
)

LOOP = (Transcription([Span(0, None, "and so " * 60)]), "repetition")


def window(*stretches):
    """Voice from each start to each end, in the recording's seconds."""
    sources = np.concatenate([np.arange(round(a / 0.032), round(b / 0.032)) for a, b in stretches])
    return Window(
        np.full((len(sources), 512), 0.2, "f4"),
        sources,
        np.ones(len(sources), bool),
        np.ones(len(sources)),
    )


def said(*spans, more=False):
    return Transcription([Span(*span) for span in spans], says_more_follows=more), "stop"


def transcribe(window, *replies):
    pending, requests = list(replies), []

    async def generate(request):
        requests.append((round(len(request.prompt["audio"]) / 16_000), request.temperature))
        return Completion([], "", pending[0][1], 0)

    family = SimpleNamespace(
        transcription=lambda audio, *_: EngineRequest({"audio": audio}, 100),
        read_transcription=lambda _: pending.pop(0)[0],
    )
    spec = JobSpec(task="transcribe", model="m", inputs=[])
    transcript = WindowTranscript()
    attempt = SimpleNamespace(spec=spec, family=family, generate=generate)
    asyncio.run(WindowTranscriber(attempt, transcript).transcribe(window))
    assert not pending
    segments = sorted((round(s.start), round(s.end), s.text) for s in transcript.segments)
    return segments, requests, [notice.code for notice in transcript.notices]


def test_speech_after_the_last_segment_is_decoded_again():
    segments, requests, flags = transcribe(
        window((100, 128)), said((0, 23, "A")), said((0, 5, "B"))
    )
    assert (segments, requests, flags) == (
        [(100, 123, "A"), (123, 128, "B")],
        [(28, 0), (5, 0)],
        [],
    )


def test_a_hole_between_segments_is_decoded_again():
    segments, _, _ = transcribe(
        window((0, 20)), said((0, 5, "A"), (12, 20, "C")), said((0, 7, "B"))
    )
    assert [text for _, _, text in segments] == ["A", "B", "C"]


def test_a_short_tail_is_decoded_only_if_the_model_announced_it():
    assert len(transcribe(window((0, 10)), said((0, 9.5, "A")))[1]) == 1
    assert (
        len(transcribe(window((0, 10)), said((0, 9.5, "A"), more=True), said((0, 0.5, "B")))[1])
        == 2
    )


def test_a_voice_that_never_gives_words_is_flagged():
    assert transcribe(window((0, 10)), said((0, 5, "A")), said())[2] == ["speech_not_transcribed"]


def test_a_loop_is_retried_in_halves_then_warmer():
    segments, requests, flags = transcribe(
        window((0, 20)), LOOP, said((0, None, "A")), LOOP, said((0, None, "B"))
    )
    assert [temperature for _, temperature in requests] == [0, 0, 0, 0.4]
    assert ([text for _, _, text in segments], flags) == (["A", "B"], [])


def test_a_loop_that_stays_is_shortened_and_flagged():
    segments, _, flags = transcribe(window((0, 5)), LOOP, LOOP, LOOP)
    assert (segments, flags) == ([(0, 5, "and so and so")], ["output_looped"])


def test_output_that_stays_cut_off_is_flagged():
    cut = (Transcription([Span(0, None, "It was the")]), "length")
    assert transcribe(window((0, 5)), cut, cut, cut)[2] == ["output_cut_off"]


def test_a_span_over_removed_silence_is_split_at_its_punctuation():
    first, second = to_segments(
        window((10, 12), (500, 503)), Span(0, 5, "Is anyone there? Yes I am here.")
    )
    assert (first.text, second.text) == ("Is anyone there?", "Yes I am here.")
    assert [first.start, first.end, second.start, second.end] == pytest.approx(
        [10, 12, 500, 503], abs=0.1
    )


def test_a_time_that_spills_over_a_join_does_not_drag_the_segment_back():
    (segment,) = to_segments(window((10, 12), (500, 503)), Span(1.6, 5, "Yes I am here now."))
    assert segment.start == pytest.approx(500, abs=0.1)


def test_the_language_is_voted_and_only_strong_evidence_differs():
    async def languages(*windows):
        vote = LanguageVote()
        return await asyncio.gather(
            *(
                vote.language_for(index, Transcription([], language, confidence), seconds)
                for index, (language, confidence, seconds) in enumerate(windows)
            )
        )

    detected = [
        ("cy", 0.5, 4),
        ("es", 0.9, 25),
        ("es", 0.8, 25),
        ("pt", 0.7, 25),
        ("en", 0.99, 25),
    ]
    assert asyncio.run(languages(*detected)) == ["es", "es", "es", "es", "en"]
