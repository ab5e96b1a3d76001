import html
from itertools import pairwise

import pytest
import srt
import webvtt
from hypothesis import example, given
from hypothesis import strategies as st

from omnispool.formats.subtitles import make_cues, to_srt, to_vtt, width
from omnispool.schemas.results import Result, Segment

words = st.one_of(
    st.sampled_from(["-->", "<b>", "&amp;", "\n\n", "{\\an8}", "7", "x" * 90, "録音です。" * 12]),
    st.text(st.characters(categories=["L", "N", "P", "S", "Z", "Cc"]), max_size=12),
)
segments = st.lists(
    st.builds(
        lambda start, length, text, channel: Segment(
            start=start, end=start + length, text=" ".join(text), channel=channel
        ),
        st.floats(0, 20) | st.floats(0, 90_000),
        st.floats(0, 30),
        st.lists(words, max_size=25),
        st.none() | st.integers(0, 1),
    ),
    max_size=6,
)


def result_of(segments):
    return Result(text="", duration=0, inputs=[], segments=segments)


@given(segments)
@example([Segment(start=1, end=1, text="a"), Segment(start=1, end=1, text="b")])
def test_any_segments_make_valid_ordered_short_cues(segments):
    cues = make_cues(segments)
    assert all(cue.start_ms < cue.end_ms for cue in cues)
    assert all(earlier.end_ms <= later.start_ms for earlier, later in pairwise(cues))
    assert all(1 <= len(cue.lines) <= 2 and max(map(width, cue.lines)) <= 42 for cue in cues)

    as_srt = list(srt.parse(to_srt(result_of(segments))))
    assert [round(cue.start.total_seconds() * 1000) for cue in as_srt] == [c.start_ms for c in cues]
    assert not any("<" in cue.content or "{\\" in cue.content for cue in as_srt)
    as_vtt = webvtt.from_string(to_vtt(result_of(segments)))
    assert [html.unescape(cue.text) for cue in as_vtt] == ["\n".join(cue.lines) for cue in cues]


def test_a_long_segment_keeps_its_words_and_shares_its_time():
    text = "This sentence is much too long for a single cue, so it is shown as two of them, "
    text += "each of two even lines."
    first, second = make_cues([Segment(start=10, end=20, text=text)])
    assert " ".join(first.lines + second.lines) == text
    assert (first.start_ms, second.end_ms) == (10_000, 20_000)
    assert 14_000 < first.end_ms == second.start_ms < 16_000


def test_the_sides_of_a_call_are_labelled():
    segment = Segment(start=0, end=1, text="Hello", channel=1)
    assert "[channel 1] Hello" in to_srt(result_of([segment]))


@pytest.mark.parametrize(("text", "columns"), [("abc", 3), ("録音", 4), ("e\u0301", 1), ("ที่นี่", 2)])
def test_marks_take_no_room_and_wide_characters_take_two(text, columns):
    assert width(text) == columns


def test_an_accent_is_never_parted_from_its_letter():
    cues = make_cues([Segment(start=0, end=9, text="e\u0301" * 100)])
    lines = [line for cue in cues for line in cue.lines]
    assert "".join(lines) == "e\u0301" * 100
    assert all(line.startswith("e") for line in lines)


def test_text_that_takes_no_room_still_gets_a_cue():
    assert len(make_cues([Segment(start=0, end=1, text="\u200b")])) == 1
