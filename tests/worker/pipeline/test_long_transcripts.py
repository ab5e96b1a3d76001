"""Replacing and redacting cost in proportion to a transcript's length, and give plain results."""

import io
import random
import re

import numpy as np
import pytest

from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Redaction, Result
from omnispool_worker.media.audio.copying import SilencedFlac, SoundBlock
from omnispool_worker.pipeline.redaction.masking import Finding, mask
from omnispool_worker.pipeline.redaction.names import find_places
from omnispool_worker.pipeline.redaction.sound import spans_to_silence
from omnispool_worker.pipeline.transcription.assembly import SegmentAssembler
from omnispool_worker.pipeline.transcription.merging import WindowTranscript
from tests.support.media import RATE
from tests.support.results import spoken
from tests.support.work import growth


def assembled(segments, **options):
    assembler = SegmentAssembler(JobSpec(task="transcribe", model="m", inputs=[], **options))
    final = []
    for segment in segments:
        window = WindowTranscript(segments=[segment], channel=segment.channel)
        final += assembler.add(window, segment.start)
    return final + assembler.finish(10**6)


def phrases_across_every_boundary(count):
    segments = [spoken("york is um far from new", 6 * index, 1) for index in range(count)]
    return lambda: assembled(segments, replacements={"new york": "NYC", "um": ""})


def channels_that_always_overlap(count):
    segments = [spoken("one two three", 2 * index, 1, channel=index % 2) for index in range(count)]
    return lambda: assembled(segments, channels="split", words=True)


def findings_in_one_segment(count):
    segment = spoken("call 4711 now " * count, 0)
    findings = [Finding(0, 14 * index + 5, 14 * index + 9, "number") for index in range(count)]
    return lambda: mask([segment], findings)


def numbers_in_a_conversation(count):
    segments = [spoken("it is 4711 then", 5 * i, 1, speaker="AB"[i % 2]) for i in range(count)]
    hidden = [Redaction(kind="number", start=5 * i + 2, end=5 * i + 3) for i in range(count)]
    result = Result(text="", duration=5 * count, inputs=[], segments=segments, redactions=hidden)
    return lambda: spans_to_silence(result, 5 * count)


def a_silence_in_each_block(count):
    flac = SilencedFlac(io.BytesIO(), [(i / 100, i / 100 + 0.001) for i in range(count)], 0)
    return lambda: [
        flac.add(SoundBlock(np.ones((RATE // 100, 1), np.float32), RATE)) for _ in range(count)
    ]


@pytest.mark.parametrize(
    "case",
    [
        phrases_across_every_boundary,
        channels_that_always_overlap,
        findings_in_one_segment,
        numbers_in_a_conversation,
        a_silence_in_each_block,
    ],
)
def test_four_times_the_length_takes_four_times_the_work(case):
    assert growth(case, 30) < 4.5


@pytest.mark.parametrize("phrase", ["a b", "a a b", "b a a"])
def test_replacing_across_segments_equals_replacing_in_the_whole_text(phrase):
    rng = random.Random(1)
    said = [" ".join(rng.choices("ab", k=rng.randint(3, 5))) for _ in range(200)]
    segments = [spoken(text, 2 * index, 0.4) for index, text in enumerate(said)]
    final = assembled(segments, replacements={phrase: "x"})
    expected = " ".join(said).replace(phrase, "x")
    assert " ".join(segment.text for segment in final) == expected
    assert [word.word for segment in final for word in segment.words] == expected.split()


def test_a_long_run_of_joined_segments_keeps_each_words_time():
    (segment,) = phrases_across_every_boundary(20)()
    assert segment.text == f"york {'is far from NYC ' * 19}is far from new"
    assert [(word.start, word.end) for word in segment.words if word.word == "NYC"] == [
        (6 * index - 1, 6 * index + 1) for index in range(1, 20)
    ]


def test_places_without_spaces_are_found_as_a_search_for_each_would():
    text, places = "".join(random.Random(1).choices("东京都", k=300)), ["东京", "京京", "东京都"]
    expected = {found.span() for place in places for found in re.finditer(place, text)}
    assert set(find_places(text, places)) == expected
