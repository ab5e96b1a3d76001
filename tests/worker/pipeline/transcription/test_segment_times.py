import pytest

from omnispool_worker.pipeline.transcription.segment_times import to_phrase_segments, to_segments
from tests.support.listener import voice, voice_with_pauses


def test_a_span_over_removed_silence_is_split_at_its_punctuation():
    first, second = to_segments(voice((10, 12), (500, 503)), "Is anyone there? Yes I am here.")
    assert (first.text, second.text) == ("Is anyone there?", "Yes I am here.")
    assert [first.start, first.end, second.start, second.end] == pytest.approx(
        [10, 12, 500, 503], abs=0.1
    )


def test_a_time_that_spills_over_a_join_does_not_drag_the_segment_back():
    (segment,) = to_segments(voice((10, 12), (500, 503))[50:], "Yes I am here now.")
    assert segment.start == pytest.approx(500, abs=0.1)


@pytest.mark.parametrize(
    ("stretches", "phrases"),
    [
        ([(0, 2), (2.3, 4), (4.3, 6)], ["Is anyone there?", "Yes, I am here.", "Come in, then."]),
        ([(0, 2), (3, 5)], ["If it rains tonight,", "the ferry will wait."]),
        ([(0, 2), (2.3, 4)], ["今日は雨です。", "明日は晴れます。"]),
    ],
    ids=["sentences", "a long pause after a comma", "no spaces"],
)
def test_text_without_times_is_split_where_its_punctuation_meets_a_pause(stretches, phrases):
    text = ("" if "。" in phrases[0] else " ").join(phrases)
    segments = to_phrase_segments(voice_with_pauses(*stretches), text)
    assert [segment.text for segment in segments] == phrases
    assert [(round(s.start, 1), round(s.end, 1)) for s in segments] == stretches


@pytest.mark.parametrize(
    ("stretches", "text"),
    [
        ([(0, 2), (2.3, 4)], "If it rains tonight, the ferry will wait."),
        ([(0, 2), (3, 5)], "Please go and ask Dr. Watson about it."),
        ([(0, 4), (4.5, 6)], "Yes. The ferry leaves the harbour at nine."),
    ],
    ids=["a breath after a comma", "a title", "the pause is elsewhere"],
)
def test_other_punctuation_and_other_pauses_split_nothing(stretches, text):
    (segment,) = to_phrase_segments(voice_with_pauses(*stretches), text)
    assert segment.text == text


def test_a_pause_goes_to_the_nearest_of_two_commas():
    sound = voice_with_pauses((0, 1.5), (8, 9.4))
    segments = to_phrase_segments(sound, "Come along, come along, and mind the step there.")
    assert [each.text for each in segments] == [
        "Come along, come along,",
        "and mind the step there.",
    ]
