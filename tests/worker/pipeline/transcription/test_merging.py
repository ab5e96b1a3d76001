from omnispool.models.thresholds import Thresholds
from omnispool.schemas.results import InputSummary, Segment
from omnispool_worker.pipeline.task_output import TaskOutput
from omnispool_worker.pipeline.transcription.merging import WindowTranscript, merge


def test_a_checkpoint_with_the_text_for_a_second_opinion_still_opens():
    saved = {"language": "en", "for_next_window": {"token_ids": [1], "language": "en"}}
    assert WindowTranscript.model_validate(saved) == WindowTranscript(language="en")


def test_the_longest_language_is_the_main_one_also_with_a_checkpoint_of_an_earlier_release():
    hello = [Segment(start=0, end=1, text="Hello")]
    windows = [
        WindowTranscript(segments=hello, language="en", voiced_seconds=9),
        WindowTranscript(segments=hello, language="es", seconds_by_language={"es": 12, "en": 4}),
        WindowTranscript(language="cy", voiced_seconds=30),
    ]
    output = TaskOutput[WindowTranscript](
        windows=[window.without_segments() for window in windows],
        segments=hello * 2,
        inputs=[InputSummary(kind="audio", duration=90)],
        notices=[],
    )
    result = merge(output, None, Thresholds())
    assert result.language == "en"
    assert [warning.code for warning in result.warnings] == ["mixed_languages"]
