import asyncio
from types import SimpleNamespace

from omnispool.schemas.requests import JobSpec
from omnispool_worker.pipeline.transcription.recognizer import Passage, RecognizedWord
from omnispool_worker.pipeline.transcription.segments import make_segments
from tests.support.listener import voice


def test_a_recognizers_own_word_times_are_mapped_past_cut_silence_and_need_no_aligner():
    window = voice((10, 12), (500, 503))
    words = [RecognizedWord("Hello? ", 0.9, (0.5, 1.5)), RecognizedWord("Yes.", 0.4, (3, 4))]
    passages = [Passage(window, "Hello? Yes.", [], [], words)]
    attempt = SimpleNamespace(spec=JobSpec(task="transcribe", model="m", inputs=[], words=True))
    recognizer = SimpleNamespace(apply_hint=lambda _, passages: asyncio.sleep(0, passages))
    segments = asyncio.run(make_segments(attempt, recognizer, window, passages))
    assert [segment.text for segment in segments] == ["Hello?", "Yes."]
    assert [
        (round(word.start, 1), round(word.end, 1), word.probability)
        for segment in segments
        for word in segment.words
    ] == [(10.5, 11.5, 0.9), (501, 502, 0.4)]
