from omnispool.schemas.results import InputSummary, Segment
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.pipeline.transcription.task import merge
from omnispool_worker.pipeline.transcription.window_transcriber import WindowTranscript


class SegmentWithANewField(Segment):
    speaker: str


def test_merging_keeps_every_field_of_a_segment_and_holds_its_times_to_the_file():
    segment = SegmentWithANewField(start=1, end=9, text="Hello", speaker="A")
    report = DecodingReport(InputSummary(kind="audio", duration=5), [])
    result = merge([WindowTranscript(segments=[segment], channel=1)], report, "en")
    assert result.segments == [
        SegmentWithANewField(start=1, end=5, text="Hello", speaker="A", channel=1)
    ]
