from omnispool.schemas.results import InputSummary, Segment
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.pipeline.transcription.merging import WindowTranscript, merge


class SegmentWithANewField(Segment):
    speaker: str


def test_merging_keeps_every_field_of_a_segment_and_holds_its_times_to_the_file():
    segment = SegmentWithANewField(start=1, end=9, text="Hello", speaker="A")
    report = DecodingReport(InputSummary(kind="audio", duration=5), [])
    result = merge([WindowTranscript(segments=[segment], channel=1)], report, "en")
    assert result.segments == [
        SegmentWithANewField(start=1, end=5, text="Hello", speaker="A", channel=1)
    ]


def test_a_checkpoint_without_segment_languages_gets_them_and_the_longest_is_the_main_one():
    hello = [{"start": 0, "end": 1, "text": "Hello"}]
    saved = WindowTranscript.model_validate(
        {"segments": hello, "language": "en", "voiced_seconds": 9}
    )
    hola = [Segment(start=30, end=31, text="Hola", language="es")]
    fresh = WindowTranscript(segments=hola, language="es", seconds_by_language={"es": 12, "en": 4})
    report = DecodingReport(InputSummary(kind="audio", duration=60), [])
    result = merge([saved, fresh], report, None)
    assert [segment.language for segment in result.segments] == ["en", "es"]
    assert result.language == "en"
    assert [warning.code for warning in result.warnings] == ["mixed_languages"]
