import pytest

from omnispool.errors import Refusal
from omnispool.formats.table import FORMATS, render
from omnispool.schemas.corrections import Correction
from omnispool.schemas.results import InputSummary, Result, Turn
from omnispool.transcripts.corrections import correct, make_next_version
from omnispool.transcripts.hiding import hide_as_in
from omnispool.transcripts.speakers import set_turns
from tests.support.results import spoken


def meeting():
    lines = [("We met Jon Smyth today.", 0, "A"), ("Yes we did.", 6, "B"), ("Good.", 10, "C")]
    segments = [spoken(text, start, 1, speaker=who) for text, start, who in lines]
    result = Result(
        text="", duration=12, inputs=[InputSummary(kind="audio", duration=12)], segments=segments
    )
    set_turns(result, [Turn(start=s.start, end=s.end, speaker=s.speaker) for s in segments], "ABC")
    return result


def corrected(**changes):
    correct(result := meeting(), Correction(version=1, **changes))
    make_next_version(result)
    for name in FORMATS:
        render(result, name)
    return result


def times_of(segment):
    return [(word.word, word.start, word.end) for word in segment.words]


def test_untouched_words_keep_their_times_and_new_ones_share_what_they_replace():
    before = times_of(meeting().segments[0])
    result = corrected(segments=[{"index": 0, "text": "So we met  Jo Ann Lee, today!"}])
    so, we, met, *name, today = times_of(result.segments[0])
    assert [each[1:] for each in (we, met, today)] == [before[n][1:] for n in (0, 1, 4)]
    assert (so[2], name[0][1], name[-1][2]) == (0, before[2][1], before[3][2])
    assert (result.version, result.text.splitlines()[0]) == (2, "[A] So we met Jo Ann Lee, today!")


def test_an_emptied_segment_keeps_its_index_and_leaves_the_text():
    result = corrected(segments=[{"index": 1, "text": ""}], replacements={"smyth": "Smith"})
    assert (len(result.segments), result.text) == (3, "[A] We met Jon Smith today.\n[C] Good.")


def test_a_moved_segment_takes_its_words_and_its_turn_along():
    result = corrected(segments=[{"index": 2, "start": 9.2, "end": 9.8}])
    assert times_of(result.segments[2]) == [("Good.", 9.2, 9.8)]
    assert (result.turns[-1].start, result.turns[-1].end) == (9.2, 9.8)


@pytest.mark.parametrize(
    ("changes", "speakers"),
    [
        ({"speakers": {"A": "B", "B": "A"}}, ["B", "A", "C"]),
        ({"speakers": {"C": "B"}}, ["A", "B", "B"]),
        ({"segments": [{"index": 1, "speaker": "Eve"}]}, ["A", "Eve", "C"]),
    ],
)
def test_speakers_are_swapped_merged_and_changed_everywhere(changes, speakers):
    result = corrected(**changes)
    assert [segment.speaker for segment in result.segments] == speakers
    assert [segment.words[0].speaker for segment in result.segments] == speakers
    assert [turn.speaker for turn in result.turns] == speakers
    assert sorted(speaker.name for speaker in result.speakers) == sorted(set(speakers))


@pytest.mark.parametrize(
    ("changes", "param"),
    [
        ({"segments": [{"index": 3, "text": "x"}]}, "segments.0.index"),
        ({"segments": [{"index": 1, "end": 2}]}, "segments.0"),
        ({"segments": [{"index": 1, "end": 500}]}, "segments.0"),
        ({"segments": [{"index": 1, "speaker": "a\nb"}]}, "segments.0.speaker"),
        ({"speakers": {"D": "Eve"}}, "speakers"),
        ({"replacements": {"!": "x"}}, "replacements"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(changes, param):
    with pytest.raises(Refusal) as refused:
        corrected(**changes)
    assert refused.value.param == param


def test_a_label_reaches_an_earlier_spelling_and_other_corrections_do_not():
    earlier, latest = (
        meeting(),
        corrected(segments=[{"index": 0, "text": "They met [NAME] today."}]),
    )
    assert hide_as_in(earlier, {0: latest.segments[0]}) == {"Jon": "[NAME]", "Smyth": "[NAME]"}
    assert earlier.segments[0].text == "We met [NAME] today."
    assert "Smyth" not in earlier.model_dump_json()


def test_pace_longest_turn_and_interruptions():
    spans = [(0, 10, "A"), (4, 4.5, "B"), (11, 20, "A"), (19, 25, "B"), (25.1, 28, "A")]
    result = Result(
        text="", duration=28, inputs=[], segments=[spoken("word " * 13, 19, speaker="B")]
    )
    set_turns(result, [Turn(start=a, end=b, speaker=who) for a, b, who in spans], "AB")
    one, other = result.speakers
    assert (one.longest_turn, one.interruptions) == (20, 0)
    assert (other.longest_turn, other.interruptions, other.words_per_minute) == (6, 1, 120)
