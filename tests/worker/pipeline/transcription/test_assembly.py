from hypothesis import given
from hypothesis import strategies as st

from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Segment, Word
from omnispool_worker.pipeline.transcription.assembly import SegmentAssembler
from omnispool_worker.pipeline.transcription.merging import WindowTranscript


def assembler(start=0, **options):
    return SegmentAssembler(JobSpec(task="transcribe", model="m", inputs=[], **options), start)


def spoken(text, start):
    times = [(start + index, start + index + 0.3) for index in range(len(text.split()))]
    words = [
        Word(word=word, start=first, end=last, probability=1)
        for word, (first, last) in zip(text.split(), times, strict=True)
    ]
    return Segment(start=start, end=words[-1].end, text=text, words=words)


def texts(segments):
    return [segment.text for segment in segments]


class SegmentWithANewField(Segment):
    mood: str


def test_a_segment_keeps_every_field_and_its_times_are_held_to_the_range():
    segments = assembler(2, language="en")
    segment = SegmentWithANewField(start=1, end=9, text="Hello", mood="glad")
    assert segments.add(WindowTranscript(segments=[segment], channel=1), 0) == []
    assert segments.finish(5) == [
        SegmentWithANewField(start=2, end=5, text="Hello", mood="glad", channel=1)
    ]


def test_a_segment_from_an_earlier_release_gets_the_language_of_its_window():
    window = WindowTranscript(segments=[spoken("Hello", 0)], language="en")
    assert [segment.language for segment in assembler().add(window, 30)] == ["en"]


def test_a_channel_waits_for_what_another_may_still_say_before_it():
    segments = assembler(channels="split")
    agent = WindowTranscript(segments=[spoken("Hello", 0), spoken("Goodbye", 20)], channel=0)
    caller = WindowTranscript(segments=[spoken("Hi", 10)], channel=1)
    assert texts(segments.add(agent, 9)) == ["Hello"]
    assert texts(segments.add(caller, 40)) == ["Hi", "Goodbye"]


def test_only_a_segment_that_may_begin_a_replaced_phrase_waits_for_the_next_window():
    segments = assembler(replacements={"faddy koon": "Fatty Coon"})
    first = WindowTranscript(segments=[spoken("Look.", 0), spoken("There goes Faddy", 27)])
    second = WindowTranscript(segments=[spoken("Koon again", 30)])
    assert texts(segments.add(first, 29.5)) == ["Look."]
    assert texts(segments.add(second, 31.5)) == ["There goes Fatty Coon again"]


@given(
    st.lists(
        st.tuples(
            st.integers(0, 1), st.integers(0, 3), st.lists(st.sampled_from("abc"), min_size=1)
        ),
        max_size=12,
    ),
    st.booleans(),
)
def test_giving_segments_out_early_changes_none(turns, words):
    def windows():
        ends, made = [0, 0.5], []
        for channel, pause, letters in turns:
            segment = spoken(" ".join(letters), ends[channel] + pause)
            ends[channel] += pause + len(letters)
            made.append(WindowTranscript(segments=[segment], channel=channel))
        return made

    options = {"channels": "split", "words": words, "replacements": {"a b": "x"}}
    early, late, given_out = assembler(**options), assembler(**options), []
    for index, window in enumerate(windows()):
        later = [each.segments[0].start for each in windows()[index + 1 :]]
        given_out += early.add(window, min(later, default=0))
    for window in windows():
        late.add(window, 0)
    assert given_out + early.finish(1e6) == late.finish(1e6)
